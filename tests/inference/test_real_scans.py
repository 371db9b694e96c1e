"""The shipped weights on real scans of patients that they never trained on."""

import json

import numpy as np
import pytest

from benchmarks.reconstructions import measure
from lungseg_monai.cli.main import main
from lungseg_monai.inference.segmenter import Segmenter
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.read import read_scan
from tests.data_sets import dice


def test_the_main_job(data, tmp_path):
    inputs = [data / "dicom" / name for name in ("covid", "covid-negative")]
    assert main(["segment", *map(str, inputs), "-o", str(tmp_path)]) == 0
    ill, clear = (json.loads((tmp_path / path.name / "report.json").read_text()) for path in inputs)
    assert 4000 < ill["lung_ml"] < 4800 and 3 < ill["infection_percent"] < 10
    assert ill["ground_glass_ml"] > ill["consolidation_ml"]
    assert clear["infection_percent"] < 1
    files = {path.name for path in (tmp_path / "covid").iterdir()}
    assert {"lungs.nii.gz", "infection.nii.gz", "report.html", "report.pdf", "seg.dcm", "sr.dcm"} <= files


@pytest.mark.parametrize("name", ["radiopaedia-1", "lctsc-4"])
def test_whole_scans_match_their_masks(data, name):
    folder = data / "volumes" / name
    scan = read_scan(folder / "image.nii.gz")
    result = Segmenter()(scan)
    assert dice(result.lungs > 0, read_mask(folder / "lungs.nii.gz", scan) > 0) >= 0.96
    right, left = (np.nonzero(result.lungs == side)[2].mean() for side in (1, 2))
    assert right < left
    if (folder / "infection.nii.gz").exists():
        assert dice(result.infection > 0, read_mask(folder / "infection.nii.gz", scan) > 0) >= 0.77


def test_reconstructions_of_one_patient_agree(data):
    lungs, percent = np.array(list(measure(read_scan(data / "dicom" / "covid")).values())).T
    assert np.ptp(lungs) < 0.03 * lungs.min() and np.ptp(percent) < 3


@pytest.mark.parametrize("name", ["gantry-tilt", "enhanced-ct", "jpeg2000-ct"])
def test_what_is_no_chest_is_never_called_clear(data, tmp_path, name):
    assert main(["segment", str(data / "dicom" / "formats" / name), "-o", str(tmp_path)]) == 1
    assert not list(tmp_path.rglob("report.json"))
