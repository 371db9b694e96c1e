"""The 3D stages, on scans that they did not train on and on disease that is not painted as in training."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from lungseg_monai.core.grid import Grid
from lungseg_monai.core.result import SIDE_OF_LOBE, LabelMap
from lungseg_monai.inference import Segmenter, VolumeInferer
from lungseg_monai.inference.pipeline import lungs_pipeline
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.synthetic import synthetic_chest
from lungseg_monai.transforms import CleanChestd
from tests.data_sets import dice


def on_grid(scan, hu, steps):
    upright = np.array([[0, 0, -steps[2], 0], [0, -steps[1], 0, 0], [steps[0], 0, 0, 0], [0, 0, 0, 1]])
    return replace(scan, hu=np.ascontiguousarray(hu, np.int16), grid=Grid(shape=hu.shape, affine=upright))


@pytest.fixture(scope="module")
def clear(data):
    """Every third slice of a screening scan, with its lobes."""
    scan = read_scan(data / "chests/lidc-9/image.nii.gz")
    lobes = read_mask(data / "chests/lidc-9/lobes.nii.gz", scan)
    return on_grid(scan, scan.hu[::3], (3.75, 1.1, 1.1)), lobes[::3]


@pytest.fixture(scope="module")
def segment():
    return Segmenter()


def test_finds_lungs_and_lobes_and_nothing_else_in_a_clear_chest(clear, segment):
    scan, lobes = clear
    result = segment(scan)
    found = result.maps["lobes"].voxels
    assert dice(result.lungs > 0, lobes > 0) > 0.975
    assert np.mean([dice(found == lobe, lobes == lobe) for lobe in range(1, 6)]) > 0.91
    assert np.array_equal(SIDE_OF_LOBE[found], result.lungs)
    assert scan.grid.slice_ml(result.maps["effusion"].voxels).sum() < 15
    assert np.count_nonzero(result.infection) < 0.005 * np.count_nonzero(result.lungs)
    assert {name: model.name for name, model in result.models.items()}["lungs"] == "chest"


@pytest.mark.parametrize("ill", [[1], [4, 5]])
def test_an_opaque_lobe_or_lung_is_found(clear, segment, ill):
    scan, lobes = clear
    region, random = np.isin(lobes, ill), np.random.default_rng(0)
    bubbles = ndimage.binary_dilation(random.random(lobes.shape) < 2e-4, iterations=2)
    solid = ndimage.binary_dilation(region) & (scan.hu < 0) & ~bubbles
    result = segment(replace(scan, hu=np.where(solid, random.normal(40, 20, lobes.shape), scan.hu).astype(np.int16)))
    opaque = (result.infection > 0) | (result.maps["effusion"].voxels > 0)
    assert opaque[region].mean() > 0.75 and opaque[(lobes > 0) & ~region].mean() < 0.03


def test_a_tumour_counts_as_an_opacity(clear, segment):
    scan, lobes = clear
    middle = np.array(ndimage.center_of_mass(lobes == 3))
    offsets = np.moveaxis(np.indices(lobes.shape, np.float32), 0, -1) - middle
    tumour = np.linalg.norm(offsets * (3.75, 1.1, 1.1), axis=-1) < 14
    result = segment(replace(scan, hu=np.where(tumour, 50, scan.hu).astype(np.int16)))
    assert dice(result.infection == 2, tumour) > 0.7


def test_two_lungs_with_hardly_any_air_are_measured_and_not_refused(clear, segment):
    scan, lobes = clear
    dense = np.where(ndimage.binary_dilation(lobes > 0), np.maximum(scan.hu, 0.3 * scan.hu), scan.hu)
    result = segment(replace(scan, hu=dense.astype(np.int16)))
    assert dice(result.lungs > 0, lobes > 0) > 0.9 and (result.infection > 0)[lobes > 0].mean() > 0.75


def test_a_real_effusion_is_found_and_is_not_lung(data, segment):
    scan = read_scan(data / "chests/plethora-1/image.nii.gz")
    result, truth = segment(scan), read_mask(data / "chests/plethora-1/effusion.nii.gz", scan) > 0
    effusion = result.maps["effusion"].voxels > 0
    assert dice(effusion, truth) > 0.5 and not result.lungs[effusion].any()


def test_a_view_of_one_lung_finds_no_other(clear):
    scan, lobes = clear
    lungs = lungs_pipeline()(on_grid(scan, scan.hu[:, :, :165], (3.75, 1.1, 1.1))).lungs
    assert not (lungs == 2).any() and dice(lungs == 1, lobes[:, :, :165] > 0) > 0.96


@pytest.mark.parametrize("part", [np.s_[:28], np.s_[48:]])
def test_the_bases_or_the_apices_alone_get_their_own_lobes(clear, segment, part):
    scan, lobes = clear
    found = segment(on_grid(scan, scan.hu[part], (3.75, 1.1, 1.1))).maps["lobes"].voxels
    assert (found == lobes[part])[(found > 0) & (lobes[part] > 0)].mean() > 0.85


def test_a_childs_chest_gets_the_same_lungs(clear):
    scan, lobes = clear
    assert dice(lungs_pipeline()(on_grid(scan, scan.hu, (1.9, 0.55, 0.55))).lungs > 0, lobes > 0) > 0.97


def test_given_lungs_are_shared_out_among_the_lobes_exactly(clear, segment):
    scan, lobes = clear
    lungs = SIDE_OF_LOBE[lobes] * (np.arange(lobes.shape[1])[:, None] > 40)
    result = segment(scan, {"lungs": LabelMap(voxels=lungs, labels={1: "right lung", 2: "left lung"}, origin="file")})
    assert np.array_equal(result.lungs, lungs) and np.array_equal(SIDE_OF_LOBE[result.maps["lobes"].voxels], lungs)


@pytest.mark.parametrize("shape", [(1, 128, 128), (12, 128, 128)])
def test_a_slice_or_slices_far_apart_go_to_the_2d_model(segment, shape):
    result = segment(synthetic_chest(shape=shape).scan)
    assert set(result.maps) == {"lungs", "infection"} and result.models["lungs"].name == "lungs"


def test_strays_and_islands_go_and_a_lung_that_only_touches_the_other_stays():
    labels = np.zeros((30, 30, 60), np.int64)
    labels[5:25, 5:25, 5:30] = 1
    labels[10:20, 5:8, 30:33] = labels[5:25, 5:25, 33:45] = 2
    wanted = labels.copy()
    labels[8:12, 8:12, 8:12], labels[26:29, 1:4, 55:58], labels[10:13, 26:28, 10:13] = 2, 1, 3
    pred = torch.nn.functional.one_hot(torch.from_numpy(labels), 4).movedim(-1, 0) * 0.96 + 0.01
    pred[0] += 0.1 * (pred[3] > 0.5)  # Without the small pool, those voxels are chest wall.
    assert np.array_equal(CleanChestd()({"pred": pred})["pred"].argmax(0), wanted)


def test_a_long_scan_takes_several_windows_and_a_short_one_is_not_padded():
    seen = []

    def network(window):
        seen.append(tuple(window.shape[2:]))
        return window * 2

    volume = torch.rand(1, 1, 20, 6, 7)
    torch.testing.assert_close(VolumeInferer((8, 8, 8), amp=False)(volume, network), volume * 2)
    assert len(seen) > 1 and set(seen) == {(8, 6, 7)}
