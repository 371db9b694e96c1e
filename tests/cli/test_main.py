import io
import subprocess
import sys

import pytest

from lungseg_monai import __version__
from lungseg_monai.cli.main import main
from lungseg_monai.core.text import format_table


def test_help_lists_the_commands_and_imports_nothing_large():
    run = subprocess.run([sys.executable, "-X", "importtime", "-m", "lungseg_monai"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}

    assert run.returncode == 0 and "segment" in run.stdout and "demo" in run.stdout
    assert "options " not in run.stdout and "cohort-run" not in run.stdout
    assert "argparse" in imported and not imported & {"numpy", "torch", "monai", "pydicom"}


def test_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert __version__ in capsys.readouterr().out


@pytest.mark.parametrize(
    "argv",
    [["segmnet"], ["table"], ["segment", "scan"], ["--vers"], ["segment", "scan", "-o", "out", "--lungs-b", "x"]],
)
def test_a_wrong_command_line_gives_the_usage(argv, capsys):
    with pytest.raises(SystemExit) as stop:
        main(argv)
    assert stop.value.code == 2 and "usage: lungseg" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options", [["--bundle", "nonesuch"], ["--window", "250", "-1250"], ["--rescale", "0", "0"], ["--threshold", "50"]]
)
def test_a_bad_option_is_one_line_and_writes_nothing(options, tmp_path, capsys):
    assert main(["segment", "scan.nii", "-o", str(tmp_path / "out"), *options]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert options[1] in line and not (tmp_path / "out").exists()


def test_a_table_lines_up_and_shows_control_characters_as_text():
    assert format_table(["case", "ml"], [["a\x1b[2J", 5], ["b", None], ["c", 1234]]).splitlines() == [
        "case     ml",
        "a?[2J     5",
        "b         -",
        "c      1234",
    ]


def test_a_name_that_the_output_cannot_encode_is_escaped(tmp_path, monkeypatch):
    (tmp_path / "肺ä.nii").touch()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["series", str(tmp_path)]) == 0
    assert sys.stdout.buffer.getvalue().decode("cp1252").startswith("\\u80baä")
