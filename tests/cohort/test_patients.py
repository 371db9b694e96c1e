"""What the table says of patients, and what an anonymous output does not."""

import json
import shutil
import subprocess

import pytest

from lungseg_monai.cohort.receipt import RECEIPT
from lungseg_monai.cohort.runner import run_cohort
from lungseg_monai.core.errors import InputError
from tests.cohort.looking import contents, table
from tests.cohort.phantom_job import PhantomJob
from tests.dicom_files import write_series
from tests.reports.phantom import SPACING, arrays, program


def study(folder, patient, day, **tags):
    return write_series(folder, arrays()[0], spacing=SPACING, patient=patient, StudyDate=day, **tags)


def visits(out):
    return {case: (row["patient_key"], row["days_since_first_study"]) for case, row in table(out).items()}


def test_a_patients_studies_share_a_key_and_count_days_from_the_first(tmp_path, out):
    late = study(tmp_path / "late", "P1", "20200410", Manufacturer="=Maker", ConvolutionKernel="B70f")
    others = [study(tmp_path / "other", "P2", "20200301"), study(tmp_path / "nobody", "Anonymous", "20200301")]
    run_cohort(PhantomJob(), [late, *others], out)
    key, other = visits(out)["late"][0], visits(out)["other"][0]
    assert [table(out)["late"][name] for name in ("manufacturer", "kernel")] == ["'=Maker", "B70f"]

    run_cohort(PhantomJob(), study(tmp_path / "early", "P1", "20200331"), out)
    assert key != other
    assert visits(out) == {"early": (key, "0"), "late": (key, "10"), "other": (other, "0"), "nobody": ("", "")}

    shutil.rmtree(out / ".lungseg")
    run_cohort(PhantomJob(), late, out, force=True)
    new = visits(out)["late"][0]
    assert new != key and (visits(out)["early"], visits(out)["late"]) == ((new, "0"), (new, "10"))


def test_an_anonymous_output_holds_the_patient_only_in_dicom_files(tmp_path, out):
    tags = {"PatientName": "Quixote^Don", "AccessionNumber": "ACC4711", "SeriesDescription": "Quixote's lungs"}
    scans = [study(tmp_path / "Quixote" / day, "ID31337", day, **tags) for day in ("20200410", "20200417")]
    (bad := tmp_path / "Quixote.nii").write_text("not a scan")

    first, second, failed = run_cohort(PhantomJob(anonymous=True), [*scans, bad], out)

    assert [visits(out)[case.name][1] for case in (first, second)] == ["0", "7"]
    assert first.input == str(scans[0]) and "Quixote.nii" in failed.reason and table(out)[failed.name]["reason"]
    files = {name: content for name, content in contents(out).items() if not name.endswith(".dcm")}
    files["text"] = subprocess.check_output([program("pdftotext"), first.folder / "report.pdf", "-"])
    assert b"Quixote" in (first.folder / "seg.dcm").read_bytes()
    for word in ("Quixote", "ID31337", "ACC4711", "20200410", "2020-04-10", tmp_path.name):
        assert not [name for name, content in files.items() if word in name or word.encode() in content], word
    assert json.loads((first.folder / RECEIPT).read_bytes())["visit"]["day"] != 737525  # the study's own day

    again = run_cohort(PhantomJob(anonymous=True), scans, out)
    assert [(case.name, case.status) for case in again] == [(first.name, "skipped"), (second.name, "skipped")]
    assert run_cohort(PhantomJob(anonymous=True), bad, tmp_path / "elsewhere")[0].name != failed.name


@pytest.mark.parametrize("anonymous", [True, False])
def test_named_and_anonymous_cases_never_share_an_output(tmp_path, out, anonymous):
    run_cohort(PhantomJob(anonymous=anonymous), tmp_path / "a.nii", out)
    with pytest.raises(InputError, match="use another output"):
        run_cohort(PhantomJob(anonymous=not anonymous), tmp_path / "b.nii", out)
