import highdicom as hd
import numpy as np
import pytest
from pydicom.sr.codedict import codes

from lungseg_monai.scans.masks import read_labels, read_mask, read_segment_names
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import save, series, write_series
from tests.scans.patient import HU, LABELS, SPACING, refusal

SPARSE = LABELS * np.isin(np.arange(12), [2, 3, 7])[:, None, None]


def write_seg(folder, datasets, pixels, kind="BINARY", **options):
    segments = [
        hd.seg.SegmentDescription(number, name, codes.SCT.Tissue, codes.SCT.Lung, "MANUAL")
        for number, name in enumerate(["haze", "dense"], 1)
    ]
    seg = hd.seg.Segmentation(datasets, pixels, kind, segments, hd.UID(), 9, hd.UID(), 1, "a", "b", "c", "d", **options)
    return save([seg], folder)[0]


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
@pytest.mark.parametrize("options", [{}, {"tilt": 15}, {"positions": np.cumsum([0] + [2] * 5 + [4] * 6)}])
def test_each_kind_lands_on_its_scan(tmp_path, kind, options):
    datasets = series(HU, **options)
    save(datasets, tmp_path / "ct")
    path = write_seg(tmp_path, datasets, SPARSE, kind)
    assert np.array_equal(read_mask(path, read_scan(tmp_path / "ct")), SPARSE)


def test_a_seg_fits_the_same_grid_in_another_order(tmp_path):
    path = write_seg(tmp_path, series(HU, spacing=SPACING), SPARSE)
    scan = read_scan(write_series(tmp_path / "ct", HU, spacing=SPACING, plane="sagittal"))
    assert np.array_equal(read_mask(path, scan), SPARSE)


def test_overlapping_segments(tmp_path):
    path = write_seg(tmp_path, series(HU), np.stack([SPARSE > 0, SPARSE == 2], axis=-1))
    scan = read_scan(write_series(tmp_path / "ct", HU))
    assert read_segment_names(path) == {1: "haze", 2: "dense"}
    assert np.array_equal(read_mask(path, scan), SPARSE)
    assert np.array_equal(read_mask(path, scan, segments=[1]), SPARSE > 0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"patient": "P2"}, "another scan"),
        ({"spacing": (5, 2, 2.1)}, "do not lie on"),
        ({"positions": np.arange(12) * 5 + 2.5}, "do not lie on"),
        ({"positions": np.arange(12) * 5 + 15}, "do not lie on"),
    ],
)
def test_a_seg_of_another_scan_is_refused(tmp_path, options, cause):
    scan = read_scan(write_series(tmp_path / "ct", HU, **options))
    assert cause in refusal(write_seg(tmp_path, series(HU), SPARSE), read_mask, scan=scan)


def test_with_no_scan_the_empty_slices_between_frames_come_back(tmp_path):
    labels, grid = read_labels(write_seg(tmp_path, series(HU), SPARSE))
    assert np.array_equal(labels, SPARSE[2:8])
    assert grid.slice_ml(labels > 0).sum() == pytest.approx(np.count_nonzero(SPARSE) * 0.02)


def test_a_cut_off_seg_is_refused(tmp_path):
    path = write_seg(tmp_path, series(HU), SPARSE)
    path.write_bytes(path.read_bytes()[:-50])
    assert "cut off" in refusal(path, read_labels)


def test_the_real_label_map(data):
    labels, grid = read_labels(*(data / "dicom/formats/labelmap-seg").iterdir())
    assert np.allclose(grid.slice_ml(labels == 1), np.array([315, 0, 315]) * 0.7 * 0.7 * 2.5 / 1000)
