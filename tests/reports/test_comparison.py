import json
from dataclasses import replace

import numpy as np
import pytest

from lungseg_monai.cli.main import main
from lungseg_monai.reports.comparison import compare
from lungseg_monai.reports.write import write_results
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import write_series
from tests.reports.phantom import MODELS, SPACING, arrays, picture, segmentation, with_anatomy


def saved(result, folder):
    folder.mkdir()
    write_results(result, folder, case=folder.name)
    return folder


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    return saved(segmentation(), tmp_path_factory.mktemp("results") / "march")


def change(comparison, *key):
    (row,) = (row for row in comparison["changes"] if tuple(row.values())[:4] == key)
    return row["before"], row["after"], row["change"]


def test_the_command_prints_the_change_in_each_volume(before, tmp_path, capsys):
    after = saved(segmentation(infection=arrays()[2] % 2), tmp_path / "april")
    assert main(["compare", str(before), str(after / "report.json")]) == 0
    out, err = capsys.readouterr()
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert lines[:2] == ["Before: march", "After: april"]
    assert "Both lungs consolidation, ml 12.0 0.0 -12.0" in lines
    assert "lower zone infection, % 15.0 0.0 -15.0" in lines
    assert err == ""
    assert main(["compare", str(before), str(after), "--json"]) == 0
    assert change(json.loads(capsys.readouterr().out), "Both lungs", None, "infection", "%") == (7, 5, -2)


def test_more_visits_each_get_a_column_and_lobes_count_where_they_are_known(before, tmp_path, capsys):
    later = [
        saved(with_anatomy(segmentation(infection=arrays()[2] % 2, origin="edit")), tmp_path / "april"),
        saved(with_anatomy(segmentation(infection=arrays()[2] * 0)), tmp_path / "may"),
    ]
    assert main(["compare", *map(str, [before, *later])]) == 0
    out, err = capsys.readouterr()
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert lines[:3] == ["Visit 1: march", "Visit 2: april", "Visit 3: may"]
    assert {"Both lungs infection, ml 42.0 30.0 0.0 -42.0", "Right upper lobe infection, % - 25.0 0.0 -"} < {*lines}
    assert "corrected masks at some visits only" in err and "Different models" not in err
    assert change(compare(*later), "Both lungs", None, "severity score", "points") == (3, 0, -3)


def test_a_figure_that_one_result_lacks_has_no_change(before, tmp_path):
    models = MODELS | {"infection": replace(MODELS["infection"], sha256="0" * 64)}
    comparison = compare(before, saved(picture(labels={1: "infection"}, models=models), tmp_path / "flat"))
    assert change(comparison, "Both lungs", None, "infection", "ml") == (42, None, None)
    assert change(comparison, "Both lungs", None, "ground-glass", "%") == (5, None, None)
    assert [warning[:16] for warning in comparison["warnings"]] == ["Different models", "After: Partial l"]


def test_another_patient_the_wrong_order_and_another_breath_are_pointed_out(tmp_path):
    def study(name, stretch, **tags):
        source = write_series(tmp_path / f"{name}-in", arrays()[0], spacing=np.multiply(SPACING, stretch), **tags)
        return saved(segmentation(read_scan(source)), tmp_path / name)

    comparison = compare(study("a", 1, StudyDate="20200410"), study("b", 0.9, patient="P2", StudyDate="20200401"))
    assert comparison["days"] == -9
    said = " ".join(comparison["warnings"])
    assert all(words in said for words in ("different patient IDs", "earlier result first", "changed by -27%"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        ('{"format', "not a whole"),
        ("[]", "not a whole"),
        ('{"format_version": 9}', "format is 9"),
    ],
)
def test_what_is_not_a_result_is_refused_in_one_line(before, tmp_path, capsys, content, cause):
    if content:
        (tmp_path / "report.json").write_text(content)
    assert main(["compare", str(before), str(tmp_path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert str(tmp_path) in line
