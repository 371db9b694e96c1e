import gc
import json
import weakref

import nibabel as nib
import numpy as np
import pytest

from lungseg_monai.reports.write import write_results
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import save, series
from tests.reports.phantom import SPACING, arrays, picture, segmentation, with_anatomy, with_infection

TABLES = {f"{mask}.{kind}" for mask in ("lungs", "infection") for kind in ("slicer.ctbl", "itksnap.txt")}
REPORTS = {"report.json", "report.html", "report.pdf"}


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(("result", "suffix"), [(segmentation(), "nii.gz"), (picture(), "png")])
def test_a_case_has_its_files_and_they_are_the_same_each_time(tmp_path, result, suffix):
    report = write_results(result, tmp_path, case="named")
    written = files(tmp_path)
    assert written.keys() == {f"lungs.{suffix}", f"infection.{suffix}"} | TABLES | REPORTS
    assert report == json.loads(written["report.json"])
    assert (report["format_version"], report["case"], report["models"]["lungs"]["version"]) == (1, "named", "1.2.3")
    write_results(result, tmp_path, case="named")
    assert files(tmp_path) == written


def test_no_array_outlives_the_writing_even_without_the_garbage_collector(tmp_path):
    save(series(arrays()[0], spacing=SPACING), tmp_path / "in")
    result = with_anatomy(segmentation(read_scan(tmp_path / "in")))
    held = [weakref.ref(array) for array in (result.scan.hu, *(found.voxels for found in result.maps.values()))]
    gc.disable()
    try:
        write_results(result, tmp_path)
        del result
        assert (tmp_path / "seg.dcm").exists() and all(array() is None for array in held)
    finally:
        gc.enable()


def test_probabilities_uncertainty_and_ranges(tmp_path):
    result = segmentation(labels={1: "ground-glass", 2: "../Odd name"})
    maps = {name: (result.infection == value) * np.uint8(204) for value, name in result.findings.labels.items()}
    result = with_infection(result, probabilities=maps, uncertainty=result.lungs, ranges={"infection": (36, 48)})
    report = write_results(result, tmp_path)
    assert {"probability_2_odd_name.nii.gz", "uncertainty.nii.gz"} < files(tmp_path).keys()
    probability = nib.load(tmp_path / "probability_1_ground_glass.nii.gz").get_fdata()
    np.testing.assert_allclose(probability.T, 0.8 * (result.infection == 1), atol=1e-6)
    assert report["ranges"] == {"infection": {"ml": [36, 48], "percent": [6, 8]}}
    assert "likely 6.0 to 8.0%" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["lungs.nii.gz", "report.html", "report.pdf"])
def test_no_report_json_if_another_file_cannot_be_written(tmp_path, name):
    (tmp_path / name).mkdir()
    with pytest.raises(OSError):
        write_results(segmentation(), tmp_path)
    assert not (tmp_path / "report.json").exists()
