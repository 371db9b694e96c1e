"""NRRD and MetaImage, written out as their formats lay down and checked against ITK; and NIfTI pairs."""

import gzip
import subprocess
import sys
import zipfile
import zlib

import nibabel as nib
import numpy as np
import pytest

from lungseg_monai.scans.find import find_cases
from lungseg_monai.scans.masks import read_labels, read_mask
from lungseg_monai.scans.read import read_scan
from tests.scans.patient import AFFINE, HU, LABELS, nifti, refusal

TYPES = {"int16": "MET_SHORT", "int32": "MET_INT", "uint8": "MET_UCHAR", "float64": "MET_DOUBLE"}


def nrrd(path, array=HU, **fields):
    header = {
        "type": array.dtype.name,
        "dimension": array.ndim,
        "space": "left-posterior-superior",
        "sizes": " ".join(map(str, array.shape[::-1])),
        "space directions": "(2,0,0) (0,1.5,0) (0,0,5)",
        "endian": "little",
        "encoding": "gzip",
        "space origin": "(0,0,0)",
    } | {key.replace("_", " ") if key.islower() else key: value for key, value in fields.items()}
    lines = [f"{key}{': ' if key.islower() else ':='}{value}\n" for key, value in header.items() if value is not None]
    path.write_bytes(f"NRRD0004\n{''.join(lines)}\n".encode() + gzip.compress(array.tobytes()))
    return path


def meta(path, array=HU, *, compressed=False, **fields):
    data = zlib.compress(array.tobytes()) if compressed else array.tobytes()
    header = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "CompressedData": compressed,
        **({"CompressedDataSize": len(data)} if compressed else {}),
        "ElementSpacing": "2 1.5 5",
        "DimSize": " ".join(map(str, array.shape[::-1])),
        "ElementType": TYPES[array.dtype.name],
        **fields,
        "ElementDataFile": "voxels.raw" if path.suffix == ".mhd" else "LOCAL",
    }
    path.write_text("".join(f"{key} = {value}\n" for key, value in header.items()))
    with (path.with_name("voxels.raw") if path.suffix == ".mhd" else path).open("ab") as file:
        file.write(data)
    return path


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: nrrd(folder / "ct.nrrd"),
        lambda folder: nrrd(folder / "é t.NRRD", HU.astype(np.int32)),
        lambda folder: nrrd(
            folder / "ct.nrrd", space="right-anterior-superior", space_directions="(-2,0,0) (0,-1.5,0) (0,0,5)"
        ),
        lambda folder: nrrd(
            folder / "ct.nrrd",
            HU[::-1].transpose(2, 0, 1),
            space_directions="(0,1.5,0) (0,0,-5) (2,0,0)",
            space_origin="(0,0,55)",
        ),
        lambda folder: meta(folder / "ct.mha"),
        lambda folder: meta(folder / "ct.mha", HU.astype(np.float64), compressed=True),
        lambda folder: meta(folder / "ct.mhd"),
        lambda folder: meta(
            folder / "ct.mha",
            HU[::-1].transpose(2, 0, 1),
            TransformMatrix="0 1 0 0 0 -1 1 0 0",
            ElementSpacing="1.5 5 2",
            Offset="0 0 55",
        ),
    ],
)
def test_values_and_geometry(tmp_path, write):
    scan = read_scan(write(tmp_path))
    assert np.array_equal(scan.hu, HU) and scan.warnings == ()
    assert np.allclose(scan.grid.upright_affine, AFFINE[:, [2, 1, 0, 3]])


def test_a_detached_header_in_a_zip(tmp_path):
    meta(tmp_path / "ct.mhd")
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for name in ("ct.mhd", "voxels.raw"):
            archive.write(tmp_path / name, f"inner/{name}")
    assert np.array_equal(read_scan(tmp_path / "export.zip").hu, HU)


def test_the_detached_voxels_count_as_input(tmp_path):
    (source,) = find_cases([meta(tmp_path / "ct.mhd")])
    before = source.fingerprint()
    (tmp_path / "voxels.raw").unlink()
    assert source.fingerprint() != before
    assert "voxels.raw, which is missing" in refusal(tmp_path / "ct.mhd")


@pytest.mark.parametrize("kept", [0, 40, -100])
@pytest.mark.parametrize(
    "write",
    [
        lambda folder: nrrd(folder / "ct.nrrd"),
        lambda folder: meta(folder / "ct.mha"),
        lambda folder: meta(folder / "ct.mha", compressed=True),
    ],
)
def test_a_cut_off_file_is_refused_in_one_line(tmp_path, capfd, write, kept):
    path = write(tmp_path)
    path.write_bytes(path.read_bytes()[:kept])
    assert "cut off" in refusal(path)
    assert capfd.readouterr().err == ""


def test_damaged_compressed_voxels_are_refused(tmp_path):
    for path in (meta(tmp_path / "ct.mha", compressed=True), nrrd(tmp_path / "ct.nrrd")):
        content = bytearray(path.read_bytes())
        content[-3000] ^= 1
        path.write_bytes(content)
        assert "damaged" in refusal(path)


def test_files_that_itk_wrote(tmp_path):
    import itk

    image = itk.image_from_array(HU.copy())
    image.SetSpacing((2, 1.5, 5))
    for index, extension in enumerate([".nrrd", ".nhdr", ".mha", ".mhd"] * 2):
        itk.imwrite(image, tmp_path / f"ct {index}{extension}", compression=index > 3)
    scans = [read_scan(source) for source in find_cases([tmp_path])]
    assert len(scans) == 8 and all(np.array_equal(scan.hu, HU) for scan in scans)


def test_refusals_from_the_header(tmp_path):
    assert "past the limit" in refusal(nrrd(tmp_path / "big.nrrd", sizes="2048 2048 600"))
    assert "past the limit" in refusal(meta(tmp_path / "big.mha", DimSize="2048 2048 600"))
    assert "no orientation" in refusal(nrrd(tmp_path / "a.nrrd", space=None, space_directions=None, space_origin=None))
    assert "3 values a voxel" in refusal(meta(tmp_path / "rgb.mha", ElementNumberOfChannels=3))


def test_masks(tmp_path):
    scan = read_scan(nifti(tmp_path / "ct.nii"))
    assert np.array_equal(read_mask(nrrd(tmp_path / "mask.nrrd", LABELS), scan), LABELS)
    assert np.array_equal(read_mask(meta(tmp_path / "mask.mha", LABELS), scan), LABELS)


def test_a_slicer_segmentation_cropped_to_its_extent(tmp_path):
    scan = read_scan(nifti(tmp_path / "ct.nii"))
    box = np.s_[2:5, 4:20, 3:30]
    expected = np.zeros_like(LABELS)
    expected[box] = LABELS[box]
    path = nrrd(tmp_path / "a.seg.nrrd", LABELS[box], space_origin="(6,6,10)", Segment0_ID="a")
    assert np.array_equal(read_mask(path, scan), expected)
    path = nrrd(tmp_path / "b.seg.nrrd", LABELS[box], space_origin="(7,6,10)", Segment0_ID="a")
    assert "another grid" in refusal(path, read_mask, scan=scan)


def test_a_slicer_segmentation_in_layers(tmp_path):
    layers = np.stack([LABELS > 0, LABELS == 2], axis=-1).astype(np.uint8)
    segments = {
        f"Segment{n}_{key}": value for n in (0, 1) for key, value in {"ID": n, "Layer": n, "LabelValue": 1}.items()
    }
    directions = "none (2,0,0) (0,1.5,0) (0,0,5)"
    path = nrrd(
        tmp_path / "a.seg.nrrd", layers, kinds="list domain domain domain", space_directions=directions, **segments
    )
    assert np.array_equal(read_mask(path, read_scan(nifti(tmp_path / "ct.nii"))), LABELS)


def assert_read_as_itk_does(path):
    import itk

    image = itk.imread(path)
    labels, grid = read_labels(path)
    count = image.GetImageDimension()
    affine = np.diag([-1, -1, 1]) @ grid.affine[:3]
    assert np.array_equal(grid.to_stored(labels).squeeze(), itk.array_from_image(image).T)
    assert np.allclose(affine[:count, :count], itk.array_from_matrix(image.GetDirection()) * tuple(image.GetSpacing()))
    assert np.allclose(affine[:count, 3], tuple(image.GetOrigin()))


@pytest.mark.parametrize("extension", [".nrrd", ".mha"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.float32])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_any_turn_that_itk_wrote(tmp_path, extension, dtype, dimensions):
    import itk

    random = np.random.default_rng([dimensions, np.dtype(dtype).num])
    image = itk.image_from_array((LABELS if dimensions == 3 else LABELS[0]).astype(dtype))
    image.SetSpacing(random.uniform(0.5, 5, dimensions))
    image.SetOrigin(random.uniform(-200, 200, dimensions))
    image.SetDirection(itk.matrix_from_array(np.linalg.qr(random.normal(size=(dimensions, dimensions)))[0]))
    itk.imwrite(image, tmp_path / f"a{extension}")
    assert_read_as_itk_does(tmp_path / f"a{extension}")


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: nrrd(folder / "a.nrrd", LABELS.astype(">i2"), endian="big", type="signed short int"),
        lambda folder: nrrd(folder / "a.nrrd", LABELS, space="LAS", space_origin="(1,2,3)", type="uint8_t"),
        lambda folder: meta(folder / "a.mha", LABELS.astype(">i2"), ElementByteOrderMSB=True),
        lambda folder: meta(folder / "a.mha", LABELS, Position="1 2 3", Orientation="0 1 0 0 0 -1 1 0 0"),
        lambda folder: meta(folder / "a.mha", LABELS, Origin="1 2 3", ElementSize="9 9 9", AnatomicalOrientation="LPS"),
        lambda folder: meta(folder / "a.mhd", LABELS, DimSize="38 34 11", HeaderSize=-1),
        lambda folder: meta(folder / "a.mhd", LABELS, DimSize="38 34 11", HeaderSize=7),
    ],
)
def test_the_rarer_fields(tmp_path, write):
    assert_read_as_itk_does(write(tmp_path))


def test_voxels_as_text(tmp_path):
    for path in (nrrd(tmp_path / "a.nrrd", encoding="ascii"), meta(tmp_path / "a.mha", BinaryData=False)):
        end = b"\n\n" if path.suffix == ".nrrd" else b"LOCAL\n"
        path.write_bytes(path.read_bytes().partition(end)[0] + end + " ".join(map(str, HU.ravel())).encode())
        assert np.array_equal(read_scan(path).hu, HU)


def test_reading_keeps_the_working_folder_and_takes_any_path(tmp_path):
    folder = tmp_path / "Müller 肺"
    folder.mkdir()
    script = (
        "import os, sys; del os.chdir; from lungseg_monai.scans.read import read_scan;"
        "print(*(read_scan(path).hu.sum() for path in sys.argv[1:]), 'itk' in sys.modules)"
    )
    command = [sys.executable, "-c", script, meta(folder / "ä.mhd"), nrrd(folder / "ö.nrrd")]
    assert subprocess.check_output(command, text=True).split() == [str(HU.sum()), str(HU.sum()), "False"]


@pytest.mark.parametrize("kind", [nib.Nifti1Pair, nib.Nifti2Pair])
@pytest.mark.parametrize("zipped", ["", ".gz"])
def test_a_nifti_pair_is_one_case_by_either_name(tmp_path, kind, zipped):
    header, image = (tmp_path / f"ct.v2{extension}{zipped}" for extension in (".hdr", ".img"))
    kind(HU.T, AFFINE).to_filename(image)
    (source,) = find_cases([tmp_path, header, image])
    scan = read_scan(source)
    assert source.name == "ct.v2" and np.array_equal(scan.hu, HU) and np.allclose(scan.grid.affine, AFFINE)
    kind(LABELS.T, AFFINE).to_filename(tmp_path / "mask.img")
    assert np.array_equal(read_mask(tmp_path / "mask.img", scan), LABELS)
    image.unlink()
    assert "ct.v2.img, which is missing" in refusal(header)


def test_analyze_has_no_sides(tmp_path):
    nib.AnalyzeImage(HU.T, AFFINE).to_filename(tmp_path / "ct.img")
    assert "Analyze 7.5" in refusal(tmp_path)
