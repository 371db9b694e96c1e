import json

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from lungseg_monai.core.grid import Grid
from lungseg_monai.scans.write import write_map, write_mask
from tests.reports.phantom import arrays, picture, upright_grid


@pytest.mark.parametrize("seed", range(6))
def test_a_mask_lies_on_the_stored_grid_whatever_its_order_or_shear(tmp_path, seed):
    random = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3] = np.c_[np.diag([1, 2, 3])[random.permutation(3)] * random.choice([-1, 1], 3), [5, -6, 7]]
    affine[:3, 2] += 0.2 * affine[:3, 1]
    stored = random.integers(0, 3, (4, 5, 6), dtype=np.uint8)
    grid = Grid(shape=stored.shape, affine=affine)
    path = write_mask(grid.to_upright(stored), grid, tmp_path / "scan.v2", {1: "a", 2: "b"})
    image = nib.load(path)
    assert path.name == "scan.v2.nii.gz"
    assert image.get_data_dtype() == np.uint8
    np.testing.assert_array_equal(image.dataobj, stored)
    np.testing.assert_allclose(image.affine, affine, atol=1e-6)


def test_label_names_travel_with_the_mask(tmp_path):
    lungs = arrays()[1]
    path = write_mask(lungs, upright_grid(lungs.shape), tmp_path / "mask", {1: "right lung", 2: 'a "b"\nç'})
    assert json.loads(nib.load(path).header.extensions[0].content)["labels"]["1"] == "right lung"
    slicer, snap = (
        (tmp_path / name).read_text("utf-8").splitlines() for name in ("mask.slicer.ctbl", "mask.itksnap.txt")
    )
    assert slicer[2:] == ["1 right_lung 0 158 115 255", "2 a_'b'_ç 230 159 0 255"]
    assert snap[2:] == ['1 0 158 115 1 1 1 "right lung"', "2 230 159 0 1 1 1 \"a 'b' ç\""]


def test_a_picture_gets_a_png_of_the_same_size_and_values(tmp_path):
    result = picture()
    path = write_mask(result.lungs, result.scan.grid, tmp_path / "lungs", {1: "a", 2: "b"})
    assert path.name == "lungs.png"
    np.testing.assert_array_equal(Image.open(path), result.lungs[0])


def test_a_map_reads_as_zero_to_one(tmp_path):
    values = np.array([[[0, 51, 255]]] * 2, np.uint8)
    path = write_map(values, upright_grid(values.shape), tmp_path / "map", "probability")
    np.testing.assert_allclose(nib.load(path).get_fdata()[:, 0, 0], [0, 0.2, 1], atol=1e-6)
