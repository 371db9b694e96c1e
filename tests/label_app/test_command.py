import shutil
import socket
import subprocess
import sys

import pytest

from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.cli.main import main
from lungseg_monai.core.errors import InputError
from lungseg_monai.label_app import install
from lungseg_monai.label_app.choice import choose_models
from tests.label_app.serving import from_monai_label


def test_without_monai_label_one_line_says_what_to_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(install, "PREFIX", tmp_path / "absent")
    assert main(["label", "--studies", str(tmp_path)]) == 1
    assert capsys.readouterr().err == "lungseg: MONAI Label is not installed; run `lungseg label --install` once.\n"
    assert not list(tmp_path.iterdir())


def test_other_programs_do_not_see_the_install():
    from_monai_label("monailabel")
    check = "import importlib.util, sys; sys.exit(importlib.util.find_spec('monailabel') is not None)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_missing_folder_is_not_made(tmp_path, capsys):
    assert main(["label", "--studies", str(tmp_path / "typo")]) == 1
    assert "is no folder" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_port_in_use_gets_one_line(tmp_path):
    from_monai_label("monailabel")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = ["-m", "lungseg_monai", "label", "--studies", tmp_path, "--port", str(taken.getsockname()[1])]
        process = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stderr.count("\n") == 1 and "choose another" in process.stderr


def test_a_bundle_may_not_take_another_models_name(tmp_path):
    copy = shutil.copytree(SHIPPED / "lungs", tmp_path / "lungs")
    with pytest.raises(InputError, match="another model named lungs"):
        choose_models([str(copy)], tmp_path, trust=False)


def test_a_bundle_with_code_needs_trust(tmp_path):
    copy = shutil.copytree(SHIPPED / "lungs", tmp_path / "theirs")
    (copy / "own.py").touch()
    with pytest.raises(InputError, match="--trust"):
        choose_models([str(copy)], tmp_path, trust=False)
    assert next(iter(choose_models([str(copy)], tmp_path, trust=True))) == "theirs"
