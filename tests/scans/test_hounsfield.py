import numpy as np
import pytest

from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.hounsfield import scale_into
from lungseg_monai.scans.read import read_scan
from tests.scans.patient import HU, nifti, refusal


@pytest.fixture(scope="module")
def chest(data):
    """Three real slices, thinned."""
    return np.concatenate([read_scan(data / f"dicom/covid/axial/1-{n}.dcm").hu for n in (100, 130, 160)])[:, ::4, ::4]


def padded(values, padding):
    values = values.astype(np.float32)
    values[:, :, :14] = padding
    return values


@pytest.mark.parametrize(
    ("spoil", "cure"),
    [
        (lambda hu: hu + 1024, "--rescale 1 -1024"),
        (lambda hu: hu + 1000, "--rescale 1 -1024"),
        (lambda hu: padded(hu + 1024, -2000), "--rescale 1 -1024"),
        (lambda hu: hu + 32768.0, "--rescale 1 -32768"),
        (lambda hu: hu - 1024, "--rescale"),
        (lambda hu: hu * 10.0, "--rescale"),
        (lambda hu: ((hu.clip(max=250) + 1250) / 1500 * 255).astype(np.uint8), "0 and 255 with --window"),
        (lambda hu: (hu.clip(max=250) + 1250) / 1500, "0 and 1 with --window"),
        (lambda hu: (hu - hu.mean()) / hu.std(), "normalised"),
        (lambda hu: hu.clip(-160, 240), "windowed"),
        (lambda hu: (hu + 1024) // 3, "not MR"),
        (lambda hu: hu * 0, "blank"),
        (lambda hu: hu * np.nan, "NaN"),
    ],
)
def test_values_that_are_not_hu_are_refused_with_the_cure(tmp_path, chest, spoil, cure):
    assert cure in refusal(nifti(tmp_path / "ct.nii", spoil(chest)))


@pytest.mark.parametrize(
    "change",
    [
        lambda hu: hu[:1],
        lambda hu: hu[:, 50:70, 35:50],
        lambda hu: hu.clip(-1000, 140),
        lambda hu: padded(hu, -3024),
        lambda hu: padded(padded(hu, -3024)[..., ::-1], -2048),
        lambda hu: (hu + np.random.default_rng(0).normal(0, 150, hu.shape)).astype(np.int16),
        lambda hu: np.where(hu > -500, 40, -1000).astype(np.int16),
    ],
)
def test_crops_clipping_padding_and_noise_pass(tmp_path, chest, change):
    values = change(chest)
    assert np.array_equal(read_scan(nifti(tmp_path / "ct.nii", values)).hu, values.clip(-1024))


def test_nan_is_padding_and_metal_does_not_wrap_around(tmp_path):
    values = HU.astype(np.float32)
    values[0, 0, :3] = np.nan, -1e9, 70_000
    assert read_scan(nifti(tmp_path / "ct.nii", values)).hu[0, 0, :3].tolist() == [-1024, -1024, 32767]


@pytest.mark.parametrize("intercept", [0, -1024, 1024, -32768, -40_000, 40_000])
@pytest.mark.parametrize("kind", ["u1", "i1", "<u2", ">u2", "<i2", ">i2"])
def test_whole_numbers_are_shifted_exactly_and_held_to_int16(kind, intercept):
    low, high = np.iinfo(kind).min, np.iinfo(kind).max
    for values in ([low, high], [low, low + 9], [high - 9, high], [0, 100]):
        scale_into(out := np.empty(2, np.int16), np.array(values, kind), (1, intercept))
        assert out.tolist() == np.clip(np.add(values, intercept), -32768, 32767).tolist()


@pytest.mark.parametrize("offset", [1024, 32768])
def test_rescale_gives_the_true_values(tmp_path, offset):
    scan = read_scan(nifti(tmp_path / "ct.nii", (HU + float(offset)).astype(np.uint16)), rescale=(1, -offset))
    assert np.array_equal(scan.hu, HU) and scan.series["rescale"] == [1, -offset]


@pytest.mark.parametrize("white", [1, 255])
def test_window_gives_the_true_values(tmp_path, white):
    path = nifti(tmp_path / "ct.nii", (HU + 1100) / 1600 * white)
    assert np.array_equal(read_scan(path, window=(-1100, 500)).hu, HU)


def test_options_cannot_spoil_true_hu(tmp_path):
    path = nifti(tmp_path / "ct.nii")
    scan = read_scan(path, window=(-1250, 250))
    assert np.array_equal(scan.hu, HU) and "ignored" in scan.warnings[0]
    assert "not the Hounsfield units" in refusal(path, rescale=(1, -1024))


@pytest.mark.parametrize(
    "options",
    [{"window": (250, -1250)}, {"window": (np.nan, 0)}, {"rescale": (0, 0)}, {"window": (0, 1), "rescale": (1, 0)}],
)
def test_senseless_options_are_refused(tmp_path, options):
    with pytest.raises(InputError, match="^--"):
        read_scan(nifti(tmp_path / "ct.nii"), **options)
