import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from lungseg_monai.scans.masks import read_labels, read_mask
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import write_series
from tests.scans.patient import AFFINE, HU, LABELS, SPACING, nifti, refusal


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return read_scan(write_series(tmp_path_factory.mktemp("ct"), HU, spacing=SPACING, plane="coronal"))


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    path = tmp_path_factory.mktemp("picture") / "slice.png"
    Image.fromarray(HU[0].astype(np.uint8)).save(path)
    return read_scan(path)


def test_any_axis_order_of_the_scans_grid(tmp_path, scan):
    random = np.random.default_rng(0)
    for dtype in ("u1", "i2", "f4") * 4:
        turn = np.column_stack([random.permutation(3), random.choice([1, -1], 3)])
        nib.Nifti1Image(LABELS.T.astype(dtype), AFFINE).as_reoriented(turn).to_filename(tmp_path / "mask.nii")
        mask = read_mask(tmp_path / "mask.nii", scan)
        assert mask.dtype == np.uint8 and np.array_equal(mask, LABELS)


@pytest.mark.parametrize(
    ("labels", "affine"),
    [
        (LABELS[1:], AFFINE),
        (LABELS, AFFINE + np.outer([0, 0, 5, 0], [0, 0, 0, 1])),
        (LABELS, AFFINE * [1.05, 1, 1, 1]),
        (LABELS, AFFINE * [-1, 1, 1, 1]),
        (LABELS, np.eye(4)),
    ],
)
def test_another_grid_is_refused(tmp_path, scan, labels, affine):
    assert "another grid" in refusal(nifti(tmp_path / "mask.nii", labels, affine), read_mask, scan=scan)


@pytest.mark.parametrize("values", [LABELS / 2, HU, LABELS * np.nan, LABELS * np.int16(200)])
def test_values_that_are_no_labels_are_refused(tmp_path, scan, values):
    assert "whole numbers" in refusal(nifti(tmp_path / "mask.nii", values), read_mask, scan=scan)


def test_labels_that_nibabel_scaled_into_integers(tmp_path):
    nib.Nifti1Image(LABELS.T.astype(float), AFFINE, dtype=np.uint8).to_filename(tmp_path / "mask.nii")
    labels, grid = read_labels(tmp_path / "mask.nii")
    assert np.array_equal(labels, LABELS) and np.allclose(grid.affine, AFFINE)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "I;16", "P"])
def test_png_masks(tmp_path, picture, mode):
    image = Image.fromarray(LABELS[0]).convert(mode)
    if mode == "P":
        image.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    image.save(tmp_path / "mask.png")
    assert np.array_equal(read_mask(tmp_path / "mask.png", picture), LABELS[:1])


def test_a_one_bit_png(tmp_path, picture):
    Image.fromarray(LABELS[0] > 0).save(tmp_path / "mask.png")
    assert np.array_equal(read_mask(tmp_path / "mask.png", picture), LABELS[:1] > 0)


def test_a_png_lies_on_a_single_slice_as_that_is_stored(tmp_path):
    scan = read_scan(write_series(tmp_path / "ct", HU[:1], plane="prone"))
    Image.fromarray(LABELS[0, ::-1, ::-1]).save(tmp_path / "mask.png")
    assert np.array_equal(read_mask(tmp_path / "mask.png", scan), LABELS[:1])


def test_files_that_are_no_masks(tmp_path, scan, picture):
    Image.fromarray(LABELS[0]).save(tmp_path / "mask.jpg")
    Image.fromarray(LABELS[0]).save(tmp_path / "mask.png")
    Image.new("RGB", (38, 34), "red").save(tmp_path / "red.png")
    assert "as PNG" in refusal(tmp_path / "mask.jpg", read_mask, scan=picture)
    assert "in colour" in refusal(tmp_path / "red.png", read_mask, scan=picture)
    assert "another grid" in refusal(tmp_path / "mask.png", read_mask, scan=scan)
    assert "no such file" in refusal(tmp_path / "absent.nii", read_labels)
    assert "one file" in refusal(tmp_path, read_labels)
    assert "not a mask" in refusal(write_series(tmp_path / "ct", HU[:1]) / "000.dcm", read_labels)


def test_labels_that_are_nearly_whole(tmp_path, scan):
    values = np.float32([0, 0.9882, 2.0235, 2.96])[LABELS]
    assert np.array_equal(read_mask(nifti(tmp_path / "mask.nii", values), scan), LABELS)
