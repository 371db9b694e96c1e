import csv

import pytest

from lungseg_monai.reports.cohort_table import CohortRow, write_cohort
from lungseg_monai.reports.measurements import measure
from lungseg_monai.reports.spreadsheet import write_csv
from lungseg_monai.reports.summary import summarise
from tests.reports.phantom import picture, segmentation, with_anatomy


def done(case, result):
    return CohortRow(case=case, report=summarise(result, measure(result), case))


def table(rows, folder):
    write_cohort(rows, folder / "cohort.csv")
    with (folder / "cohort.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_done_and_failed_cases_each_have_a_row(tmp_path):
    result = segmentation(ranges={"infection": (40, 45)})
    rows = [done("Müller, 王", result), done("slice", picture()), CohortRow(case="bad", reason='not "CT",\nbut MR')]
    whole, flat, bad = table(rows, tmp_path)
    assert (tmp_path / "cohort.csv").read_bytes().startswith(b"\xef\xbb\xbfcase,status,")
    assert (whole["case"], whole["status"], whole["lung_ml"], whole["partial"]) == ("Müller, 王", "done", "600.0", "no")
    assert (whole["left_lower_infection_percent"], whole["infection_ml_high"]) == ("15.0", "45.0")
    assert (flat["lung_ml"], flat["infection_percent"], flat["partial"]) == ("", "12.5", "yes")
    assert (bad["status"], bad["reason"], bad["infection_percent"]) == ("failed", 'not "CT", but MR', "")


def test_every_figure_of_the_lungs_sides_and_lobes_has_a_column(tmp_path):
    case = done("a", with_anatomy(segmentation()))
    (row,), report = table([case], tmp_path), case.report
    regions = {"": report} | {f"{side}_": figures for side, figures in report["sides"].items()}
    for prefix, figures in (regions | {f"{lobe}_lobe_": inside for lobe, inside in report["lobes"].items()}).items():
        numbers = {key: value for key, value in figures.items() if type(value) in (int, float)}
        numbers |= {f"{band}_percent": share for band, share in figures["density_percent"].items()}
        assert {key: float(row[prefix + key]) for key in numbers} == numbers
    assert [row[key] for key in ("severity_score", "right_effusion_ml", "lesion_count")] == ["5", "40.0", "2"]
    assert (row["lobes_model"], row["lobes_origin"], row["thick_slices"]) == ("chest 4.5.6", "model", "yes")


def test_other_classes_get_columns_of_their_own(tmp_path):
    (row,) = table([done("a", segmentation(labels={1: "fibrosis", 2: "consolidation"}))], tmp_path)
    assert (row["class_fibrosis_ml"], row["ground_glass_ml"], row["consolidation_ml"]) == ("30.0", "", "12.0")
    (row,) = table([CohortRow(case="a", report={"warnings": [], "classes": {"effusion": {"ml": 5}}})], tmp_path)
    assert row["class_effusion_ml"] == "5"
    assert "lung_ml" not in row


@pytest.mark.parametrize(
    ("text", "cell"),
    [("=1+1", "'=1+1"), (" +1", "' +1"), ("-a", "'-a"), ("\r@a", "' @a"), ("a;=1", "a;'=1"), ("a-b=c", "a-b=c")],
)
def test_text_never_becomes_a_formula(tmp_path, text, cell):
    (row,) = table([CohortRow(case=text, input=text, reason=text)], tmp_path)
    assert row["case"] == row["input"] == row["reason"] == cell


def test_a_failed_write_leaves_the_old_table(tmp_path):
    def rows():
        yield {"case": "new"}
        raise OSError("No space left on device")

    table([CohortRow(case="old")], tmp_path)
    with pytest.raises(OSError):
        write_csv(tmp_path / "cohort.csv", ["case"], rows())
    (path,) = tmp_path.iterdir()
    assert "old,failed" in path.read_text("utf-8")
