import numpy as np
import pytest
from pydicom import uid

from lungseg_monai.cli.main import main
from lungseg_monai.scans.find import find_cases
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import make_uid, save, series, write_series
from tests.scans.patient import HU, refusal

THIN = np.repeat(HU, 2, axis=0) + 1
DERIVED = ["DERIVED", "SECONDARY"]


def other(hu=THIN, spacing=(2.5, 2, 2), **options):
    """A series that would win over ``series(HU)`` by having more slices."""
    return series(hu, spacing=spacing, **{"SeriesNumber": 3} | options)


@pytest.mark.parametrize(
    "loser",
    [
        {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]},
        {"ImageType": DERIVED},
        {"plane": "coronal"},
        {"Modality": "PT"},
        {"SeriesDescription": "Chest MIP 8mm"},
        {"SeriesDescription": "Abdomen", "BodyPartExamined": "CHEST", "spacing": (9, 2, 2)},
        {"spacing": (0.5, 2, 2)},
        {"RescaleType": "MGML"},
        {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ImagePositionPatient": None},
    ],
)
def test_the_rule_passes_over(tmp_path, loser):
    save(other(**loser) + series(HU), tmp_path)
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.hu, HU) and scan.warnings == ()
    assert scan.series["number"] == "2" and "axial first" in scan.series["chosen_by"]


def test_thin_slices_win_and_series_overrides(tmp_path):
    save(other() + series(HU), tmp_path)
    assert np.array_equal(read_scan(tmp_path).hu, THIN)
    for wanted in ("2", "002", 2, make_uid("P1", 1, 2)):
        scan = read_scan(tmp_path, series=wanted)
        assert np.array_equal(scan.hu, HU) and scan.series["chosen_by"] == "--series"
    assert np.array_equal(read_scan(*find_cases([tmp_path], series="2")).hu, HU)
    assert "only 2, 3" in refusal(tmp_path, series="7")


def test_a_whole_coronal_series_beats_a_few_axial_slices(tmp_path):
    save(other(plane="coronal", ImageType=DERIVED) + series(HU[:2]), tmp_path)
    assert np.array_equal(read_scan(tmp_path).hu, THIN)


def test_a_tie_is_reported(tmp_path):
    save(series(HU + 1, SeriesNumber=10) + series(HU), tmp_path)
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.hu, HU) and "but 10 would do as well" in scan.warnings[0]


def test_a_reformat_with_one_image_in_another_plane(tmp_path):
    save(series(HU[:1]) + series(HU, plane="sagittal"), tmp_path)
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.hu, HU) and "another plane" in scan.warnings[0]


def test_copies_of_slices_count_once(tmp_path):
    write_series(tmp_path / "a", HU)
    write_series(tmp_path / "a copy", HU)
    save(series(HU, SOPInstanceUID="1.2.3")[4:5], tmp_path / "a", "extra")
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.hu, HU) and scan.warnings == ("Repeated slices were left out: 13.",)


def test_different_images_at_one_position_are_refused(tmp_path):
    save(series(HU) + series(HU + 1)[4:5], tmp_path)
    assert "different images at one position" in refusal(tmp_path)


@pytest.mark.parametrize("shift", [0, 1.7])
def test_two_passes_in_one_series_are_not_interleaved(tmp_path, shift):
    second = series(HU + 1, AcquisitionNumber=2, positions=np.arange(12) * 5 + shift)
    save(second + series(HU, AcquisitionNumber=1), tmp_path)
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.hu, HU) and "2b would do as well" in scan.warnings[0]
    assert np.array_equal(read_scan(tmp_path, series="2b").hu, HU + 1)


def test_phases_that_no_tag_tells_apart_are_refused(tmp_path):
    datasets = series(HU) + series(HU + 1)
    for index, dataset in enumerate(datasets):
        dataset.AcquisitionNumber = index
    save(datasets, tmp_path)
    assert "mixes scans or phases" in refusal(tmp_path)


def test_acquisitions_end_to_end_are_one_scan(tmp_path):
    save(series(HU, AcquisitionNumber=1)[:7] + series(HU, AcquisitionNumber=2)[6:], tmp_path)
    assert np.array_equal(read_scan(tmp_path).hu, HU)


def test_damage_elsewhere_and_false_names_are_warnings(tmp_path):
    write_series(tmp_path / "axial", HU)
    (tmp_path / "axial" / "notes.dcm").write_text("Hello")
    (scout,) = save(other(HU[:1]), tmp_path / "scout")
    scout.write_bytes(scout.read_bytes()[:900])
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.hu, HU) and scan.warnings == ("Files that could not be read as DICOM were left out: 2.",)


@pytest.mark.parametrize(
    ("folder", "cause"),
    [
        ("formats/rle-mr", "MR, not CT"),
        ("formats/labelmap-seg", "SEG, not CT"),
        ("formats/enhanced-ct", "not Hounsfield units"),
        ("covid/scout", "a scout"),
    ],
)
def test_real_files_that_are_no_ct_slices(data, folder, cause):
    assert cause in refusal(data / "dicom" / folder)


def test_the_real_study(data):
    (source,) = find_cases([data / "dicom/covid"])
    scan = read_scan(source)
    assert (source.name, scan.series["number"], scan.hu.shape, scan.warnings) == ("covid", "2", (255, 512, 512), ())
    assert np.allclose(np.diag(scan.grid.affine), [-0.703125, -0.703125, 1.25, 1])
    assert scan.hu[0, 0, 0] == scan.hu.min() == -1024
    assert np.array_equal(scan.hu[-1:], read_scan(data / "dicom/covid/axial/1-001.dcm").hu)


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")  # as outside pytest
def test_the_series_command(tmp_path, capsys):
    save(other(SeriesDescription="\x1b[2JSCOUT", ImageType=["LOCALIZER"]) + series(HU), tmp_path / "ct")
    assert main(["series", str(tmp_path / "ct"), "--uids"]) == 0
    printed = capsys.readouterr().out
    chosen, scout = printed.splitlines()[2:4]
    assert chosen.split() == ["*", "2", "CHEST", "axial", "12", "38", "x", "34", "5", "55", make_uid("P1", 1, 2)]
    assert "a scout" in scout and "\x1b" not in printed and "P1" not in printed.replace(str(tmp_path), "")

    assert main(["series", str(tmp_path / "absent"), str(write_series(tmp_path / "mr", HU, Modality="MR"))]) == 1
    printed, errors = capsys.readouterr()
    assert "MR, not CT" in printed and len(errors.splitlines()) == 2
