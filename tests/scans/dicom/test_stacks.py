"""Anonymisers that give each slice UIDs of its own."""

import numpy as np
import pytest
from pydicom.uid import generate_uid

from lungseg_monai.scans.find import find_cases
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import save, series
from tests.scans.patient import HU, refusal

SERIES, STUDY = "SeriesInstanceUID", "StudyInstanceUID"


def scrambled(datasets, *keywords):
    for index, dataset in enumerate(datasets):
        dataset.update({keyword: index if keyword == "SeriesNumber" else generate_uid() for keyword in keywords})
    return datasets


@pytest.mark.parametrize("keywords", [[SERIES], [STUDY], [STUDY, SERIES], [STUDY, SERIES, "SeriesNumber"]])
@pytest.mark.parametrize("tilt", [0, 15])
def test_slices_that_form_one_stack_are_one_scan(tmp_path, keywords, tilt):
    scout = series(HU[:1], SeriesNumber=1, ImageType=["LOCALIZER"])
    save(scrambled(scout + series(HU, tilt=tilt), *keywords), tmp_path / "ct")
    scan = read_scan(tmp_path / "ct")
    assert scan.name == "ct" and np.array_equal(scan.hu, HU)
    assert ["12 different series UIDs" in warning for warning in scan.warnings] == [True] * (SERIES in keywords)


def test_a_folder_for_each_slice_and_a_scan_for_each_patient_or_day(tmp_path):
    scans = {"a": {"patient": "A"}, "b": {"patient": "A", "StudyDate": "20200501"}, "c": {"patient": "C"}}
    for added, (name, tags) in enumerate(scans.items()):
        for index, dataset in enumerate(scrambled(series(HU + added, **tags), STUDY, SERIES)):
            save([dataset], tmp_path / name / str(index))
    sources = find_cases([tmp_path])
    assert [source.name for source in sources] == list(scans)
    assert all(np.array_equal(read_scan(source).hu, HU + added) for added, source in enumerate(sources))


def test_two_series_stay_apart(tmp_path):
    save(scrambled(series(HU) + series(HU + 1, SeriesNumber=3), STUDY, SERIES), tmp_path)
    assert np.array_equal(read_scan(tmp_path).hu, HU) and np.array_equal(read_scan(tmp_path, series="3").hu, HU + 1)


def test_missing_and_damaged_slices_are_still_noticed(tmp_path):
    datasets = scrambled(series(HU), STUDY, SERIES)
    save(datasets[:4] + datasets[8:], tmp_path / "gap")
    assert "slices are missing" in refusal(tmp_path / "gap")
    last = save(datasets, tmp_path / "cut")[-1]
    last.write_bytes(last.read_bytes()[: -HU[0].nbytes - 60])
    assert "cut off" in refusal(tmp_path / "cut")


def test_slices_picked_from_many_scans_stay_apart(tmp_path):
    positions = np.random.default_rng(0).uniform(0, 100, len(HU))
    save(scrambled(series(HU, positions=positions, patient="anonymous"), STUDY, SERIES), tmp_path)
    assert len(find_cases([tmp_path])) == len(HU)
