import re
from itertools import permutations, product

import numpy as np
import pytest
from pydicom.datadict import dictionary_description

from lungseg_monai.reports.dicom_source import planes
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import PLANES, multiframe, save, series, write_series
from tests.scans.patient import AFFINE, HU, SPACING, VOXEL_ML, refusal, total_ml


def test_all_48_storage_orders_give_one_patient(tmp_path):
    hu = HU[:3, :4, :5]
    for index, (order, signs) in enumerate(product(permutations(range(3)), product((1, -1), repeat=3))):
        plane = list(zip(order, signs, strict=True))
        scan = read_scan(write_series(tmp_path / str(index), hu, spacing=SPACING, plane=plane))
        assert np.array_equal(scan.hu, hu) and scan.hu.flags.c_contiguous
        assert np.allclose(scan.grid.upright_affine, AFFINE[:, [2, 1, 0, 3]])
        assert total_ml(scan) == pytest.approx(hu.size * VOXEL_ML)


@pytest.mark.parametrize("plane", PLANES)
def test_headers_follow_the_stored_slices_whatever_the_names_and_numbers(tmp_path, plane):
    random = np.random.default_rng(0)
    datasets = series(HU, spacing=SPACING, plane=plane)
    random.shuffle(datasets)
    for dataset in datasets:
        dataset.InstanceNumber = int(random.integers(5))
    save(datasets, tmp_path, "IM{}")
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.hu, HU) and scan.warnings == ()
    pixels = {dataset.SOPInstanceUID: dataset.pixel_array - 1024 for dataset in datasets}
    for index, (header, stored) in enumerate(zip(scan.headers, scan.grid.to_stored(scan.hu).T, strict=True)):
        assert "PixelData" not in header and np.array_equal(stored, pixels[header.SOPInstanceUID])
        assert np.allclose((scan.grid.affine @ [0, 0, index, 1])[:3] * [-1, -1, 1], header.ImagePositionPatient)


def test_gantry_tilt_shrinks_the_volume_by_its_cosine(tmp_path):
    scan = read_scan(write_series(tmp_path, HU, spacing=SPACING, tilt=20))
    assert np.array_equal(scan.hu, HU)
    assert total_ml(scan) == pytest.approx(HU.size * VOXEL_ML * np.cos(np.radians(20)))


def test_volume_comes_from_positions_not_from_thickness(tmp_path):
    scan = read_scan(write_series(tmp_path, HU, spacing=SPACING, SliceThickness=1.25, SpacingBetweenSlices=1.25))
    assert total_ml(scan) == pytest.approx(HU.size * VOXEL_ML)


@pytest.mark.parametrize("plane", ["axial", "feet first"])
@pytest.mark.parametrize("steps", [[1] * 6 + [5] * 5, [2] * 5 + [4] + [2] * 5, [1, 3] * 5 + [1]])
def test_uneven_spacing_gives_each_slice_its_own_width(tmp_path, steps, plane):
    positions = np.cumsum([0, *steps])
    scan = read_scan(write_series(tmp_path, HU, spacing=(1, 2, 2), positions=positions, plane=plane))
    widths = np.gradient(positions.astype(float))[:: 1 if plane == "axial" else -1]
    assert np.allclose(scan.grid.slice_ml(np.ones(HU.shape, bool)), widths * HU[0].size * 0.004)
    assert np.array_equal(scan.hu, HU) and "true positions" in scan.warnings[0]


def test_rounded_positions_are_even(tmp_path):
    scan = read_scan(write_series(tmp_path, HU, positions=(np.arange(12) * 0.625).round(1)))
    assert scan.grid.offsets is None and scan.warnings == ()


@pytest.mark.parametrize("missing", [(5, 6), (1, 2, 3), (8, 9, 10), (3, 4, 6, 7)])
def test_a_run_of_missing_slices_is_refused(tmp_path, missing):
    save([dataset for index, dataset in enumerate(series(HU)) if index not in missing], tmp_path)
    assert f"about {3 if len(missing) == 3 else 2} slices are missing" in refusal(tmp_path)


def test_slices_off_the_line_are_refused(tmp_path):
    datasets = series(HU)
    datasets[4].ImagePositionPatient[0] = 30
    save(datasets, tmp_path)
    assert "one line" in refusal(tmp_path)


@pytest.mark.parametrize(
    "tags",
    [
        {"ImagePositionPatient": None},
        {"ImageOrientationPatient": [0] * 6},
        {"PixelSpacing": None},
        {"PixelSpacing": [0, 0]},
    ],
)
def test_without_geometry_a_stack_is_refused_and_a_slice_has_no_volume(tmp_path, tags):
    named = f"without a usable {dictionary_description(*tags)} for"
    assert named in refusal(write_series(tmp_path / "stack", HU, **tags))
    scan = read_scan(tmp_path / "stack" / "003.dcm")
    assert np.array_equal(scan.hu, HU[3:4]) and not scan.grid.measured


def test_a_single_slice_has_a_volume_only_with_its_thickness(tmp_path):
    scan = read_scan(write_series(tmp_path / "a", HU[:1], spacing=SPACING))
    assert scan.grid.measured and total_ml(scan) == pytest.approx(HU[0].size * VOXEL_ML)
    scan = read_scan(write_series(tmp_path / "b", HU[:1], SliceThickness=None))
    assert not scan.grid.measured and "thickness" in scan.warnings[0]


def test_the_size_limit_is_checked_from_headers(tmp_path):
    datasets = series(np.zeros((33, 2, 2)))
    merged = multiframe(datasets)
    for dataset in (*datasets, merged):
        dataset.Rows = dataset.Columns = 8192
    save(datasets, tmp_path / "classic")
    assert "past the limit" in refusal(tmp_path / "classic")
    assert "past the limit" in refusal(*save([merged], tmp_path / "enhanced"))


def test_real_tilt_and_uneven_spacing(data):
    tilted = read_scan(data / "dicom/formats/gantry-tilt")
    assert total_ml(tilted) == pytest.approx(4 * 5 * (512 * 0.41796875) ** 2 * 0.970295726 / 1000)
    uneven = read_scan(data / "dicom/formats/uneven-spacing")
    assert np.allclose(uneven.grid.widths(0), [5, 5, 7.5, 10])


@pytest.mark.parametrize(
    ("kind", "mark", "between"),
    [("DS", ",", "\\"), ("LO", ".", "\\"), ("LO", ",", "\\"), ("LT", ".", "\\"), ("LO", ".", ", "), ("ST", ",", " ")],
)
def test_numbers_with_decimal_commas_or_as_text(tmp_path, kind, mark, between):
    datasets = series(HU, spacing=(2.5, 1.5, 0.75), slopes=0.5, tilt=10)
    clean = read_scan(save(datasets, tmp_path / "clean")[0].parent)
    for dataset in datasets:
        for element in [element for element in dataset if element.VR == "DS"]:
            words = (str(float(value)).replace(".", mark) for value in np.ravel(element.value))
            dataset.add_new(element.tag, "LT" if kind == "DS" else kind, between.join(words))
    for path in save(datasets, tmp_path / "odd"):
        if kind == "DS":  # pydicom will not write such a value.
            path.write_bytes(re.sub(rb"(?<=[\x18\x20\x28]\x00..)LT", b"DS", path.read_bytes()))
    scan = read_scan(tmp_path / "odd")
    assert np.array_equal(scan.hu, HU) and np.array_equal(scan.grid.affine, clean.grid.affine)
    assert scan.series == clean.series and scan.warnings == ()
    assert [plane.position for plane in planes(scan)] == [plane.position for plane in planes(clean)]
