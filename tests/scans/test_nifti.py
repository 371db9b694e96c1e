import gzip
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest

from lungseg_monai.scans.read import read_scan
from tests.scans.patient import AFFINE, HU, VOXEL_ML, nifti, refusal, total_ml


def saved(image, tmp_path, name="ct.nii"):
    image.to_filename(tmp_path / name)
    return tmp_path / name


def test_all_48_storage_orders_give_one_patient_and_keep_the_files_grid(tmp_path):
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        image = nib.Nifti1Image(HU.T, AFFINE).as_reoriented(np.column_stack([order, signs]))
        scan = read_scan(saved(image, tmp_path))
        assert np.array_equal(scan.hu, HU)
        assert scan.hu.dtype == np.int16 and scan.hu.flags.c_contiguous
        assert np.array_equal(scan.grid.to_stored(scan.hu), image.dataobj)
        assert np.allclose(scan.grid.affine, image.affine)
        assert np.allclose(scan.grid.upright_affine, AFFINE[:, [2, 1, 0, 3]])
        assert total_ml(scan) == pytest.approx(HU.size * VOXEL_ML)
        assert scan.warnings == ()


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("dtype", ["<i2", ">i2", "<i4", "<f4", ">f8"])
def test_versions_types_and_byte_orders(tmp_path, kind, dtype):
    header = kind.header_class(endianness=dtype[0])
    header.set_data_dtype(dtype)
    assert np.array_equal(read_scan(saved(kind(HU.T, AFFINE, header), tmp_path, "ct.nii.gz")).hu, HU)


def test_the_headers_slope_and_an_extension(tmp_path):
    image = nib.Nifti1Image(((HU.T + 1024) * 2).astype(np.uint16), AFFINE)
    image.header.set_slope_inter(0.5, -1024)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"words" * 100))
    assert np.array_equal(read_scan(saved(image, tmp_path)).hu, HU)


def test_a_download_that_the_browser_unzipped(tmp_path):
    assert np.array_equal(read_scan(nifti(tmp_path / "ct.nii").rename(tmp_path / "CT.NII.GZ")).hu, HU)


def test_a_fourth_axis_is_fine_only_with_length_one(tmp_path):
    assert np.array_equal(read_scan(nifti(tmp_path / "one.nii", HU[None])).hu, HU)
    assert "each phase" in refusal(nifti(tmp_path / "two.nii", np.stack([HU, HU])))


def test_a_2d_file_has_no_volume(tmp_path):
    scan = read_scan(nifti(tmp_path / "slice.nii", HU[0]))
    assert np.array_equal(scan.hu, HU[:1]) and not scan.grid.measured


@pytest.mark.parametrize(("unit", "factor"), [("meter", 0.001), ("micron", 1000), ("mm", 1), ("unknown", 1)])
def test_units(tmp_path, unit, factor):
    image = nib.Nifti1Image(HU.T, np.diag([factor] * 3 + [1]) @ AFFINE)
    image.header.set_xyzt_units(unit, "sec")
    assert total_ml(read_scan(saved(image, tmp_path))) == pytest.approx(HU.size * VOXEL_ML)


def test_millimetres_called_metres_are_refused(tmp_path):
    image = nib.Nifti1Image(HU.T, AFFINE)
    image.header.set_xyzt_units("meter")
    assert "spacing or units" in refusal(saved(image, tmp_path))


def test_a_skewed_affine_keeps_its_true_volume(tmp_path):
    affine = AFFINE.copy()
    affine[1, 2] = 1.2
    scan = read_scan(nifti(tmp_path / "ct.nii", affine=affine))
    assert np.array_equal(scan.hu, HU) and scan.warnings == ()
    assert total_ml(scan) == pytest.approx(HU.size * VOXEL_ML)


@pytest.mark.parametrize(("change", "words"), [([-1, 1, 1, 1], "right and left"), ([1, 1, 2, 1], "millilitres")])
def test_the_sform_wins_over_the_qform_with_a_warning(tmp_path, change, words):
    image = nib.Nifti1Image(HU.T, AFFINE)
    image.set_qform(AFFINE * change, code=1)
    scan = read_scan(saved(image, tmp_path))
    assert np.array_equal(scan.hu, HU) and np.allclose(scan.grid.affine, AFFINE)
    assert words in scan.warnings[0]


def test_a_qform_alone(tmp_path):
    image = nib.Nifti1Image(HU.T, None)
    image.set_qform(AFFINE, code=1)
    assert np.array_equal(read_scan(saved(image, tmp_path)).hu, HU)


def test_lost_geometry(tmp_path):
    assert "left cannot be told from right" in refusal(nifti(tmp_path / "none.nii", affine=None))
    assert "identity" in read_scan(nifti(tmp_path / "eye.nii", affine=np.eye(4))).warnings[0]


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_flat_or_undefined_affine_is_refused(tmp_path, value):
    header = nib.Nifti1Image(HU.T, AFFINE).header
    header["srow_z"][2] = value
    (tmp_path / "ct.nii").write_bytes(header.binaryblock + bytes(4) + HU.tobytes())
    assert "no usable spacing" in refusal(tmp_path / "ct.nii")


@pytest.mark.parametrize("name", ["ct.nii", "ct.nii.gz"])
@pytest.mark.parametrize("kept", [0, 100, 5000, -3])
def test_a_cut_off_file_is_refused(tmp_path, name, kept):
    path = nifti(tmp_path / name)
    path.write_bytes(path.read_bytes()[:kept])
    assert "export it again" in refusal(path)


def test_a_changed_byte_is_caught_by_the_checksum(tmp_path):
    packed = bytearray(gzip.compress(nifti(tmp_path / "ct.nii").read_bytes(), compresslevel=0))
    packed[2000] ^= 1
    (tmp_path / "ct.nii.gz").write_bytes(packed)
    assert "damaged" in refusal(tmp_path / "ct.nii.gz")


@pytest.mark.parametrize(("shape", "words"), [((1024, 1024, 2049), "past the limit"), ((1024, 1024, 2001), "cut off")])
def test_the_size_limit_is_checked_from_the_header(tmp_path, shape, words):
    header = nib.Nifti1Image(HU.T, AFFINE).header
    header.set_data_shape(shape)
    header.set_data_dtype(np.uint8)
    (tmp_path / "ct.nii").write_bytes(header.binaryblock + bytes(4))
    assert words in refusal(tmp_path / "ct.nii")


@pytest.mark.parametrize("case", ["radiopaedia-2", "lctsc-0"])
def test_real_volumes_agree_with_nibabel(data, case):
    path = data / "volumes" / case / "image.nii.gz"
    scan = read_scan(path)
    assert np.array_equal(scan.hu[20], np.rint(nib.load(path).dataobj[:, :, 20]).clip(-1024).T)
