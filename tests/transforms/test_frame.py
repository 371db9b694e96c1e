import numpy as np
import pytest
import torch

from lungseg_monai.core.grid import Grid, bounding_box
from lungseg_monai.scans.masks import IGNORED
from lungseg_monai.transforms.clean_lungs import CleanLungsd
from lungseg_monai.transforms.frame import Frame
from lungseg_monai.transforms.restore import decide


def uneven_grid(random, slices):
    offsets = np.cumsum([0, *random.uniform(0.5, 1.5, slices - 1)])
    return Grid(shape=(50, 40, slices), affine=np.diag([-1, -1, offsets[-1] / (slices - 1), 1.0]), offsets=offsets)


@pytest.mark.parametrize("seed", range(10))
def test_a_ramp_in_millimetres_comes_back_where_it_was(seed):
    random = np.random.default_rng(seed)
    grid = uneven_grid(random, int(random.integers(30, 60)))
    z, y, x = np.meshgrid(*map(grid.centres, range(3)), indexing="ij")
    ramp = (z + 2 * y + 3 * x).astype(np.float32)
    box = tuple(slice(int(random.integers(5)), length - int(random.integers(5))) for length in ramp.shape)
    frame = Frame.around(grid, box, size=tuple(random.integers(24, 70, 2).tolist()), slab_mm=3)
    back = np.full(ramp.shape, np.nan)
    for index, plane in frame.restore(frame.sample(ramp, limits=(0, 1000))[None]):
        back[index] = plane[0] * 1000
    assert len(frame.weights) < 0.5 * len(frame.places)
    assert np.isfinite(back).sum() == ramp[box].size
    assert abs(back - ramp)[box][5:-5, 3:-3, 3:-3].max() < 0.5


def test_thick_slices_are_their_own_slabs():
    grid = Grid(shape=(8, 8, 6), affine=np.diag([-1, -1, 5, 1.0]))
    values = np.arange(6.0)[:, None, None] * np.ones((6, 8, 8))
    frame = Frame.around(grid, bounding_box(values > 1), size=(8, 8), slab_mm=3)
    assert frame.sample(values, limits=(0, 10))[:, 0, 0].tolist() == pytest.approx([0.2, 0.3, 0.4, 0.5])
    assert frame.sample_labels(values.astype(np.uint8))[:, 0, 0].tolist() == [2, 3, 4, 5]


def test_classes_that_pass_the_threshold_only_together_count():
    classes = np.array([[[0.3, 0.1, 0.2, 0.1]], [[0.25, 0.3, 0.4, 0.2]], [[0, 0, 0.1, 0.6]]], dtype=np.float32)
    assert decide(classes, 0.5).tolist() == [[1, 0, 2, 3]]


def test_cleaning_drops_bowel_gas_and_mends_a_patch_of_the_wrong_side():
    true = torch.zeros(12, 30, 30, dtype=torch.long)
    true[2:, 5:25, 2:13], true[2:, 5:25, 17:28] = 1, 2
    flawed = true.clone()
    flawed[0, 10:14, 20:24], flawed[5, 8:11, 4:7] = 2, 2
    pred = torch.nn.functional.one_hot(flawed).permute(3, 0, 1, 2).float()
    assert torch.equal(CleanLungsd()({"pred": pred})["pred"].argmax(0), true)


def test_one_outlined_thin_slice_among_ignored_ones_labels_its_slab():
    label = np.full((9, 8, 8), IGNORED, np.uint8)
    label[4], label[4, :4], label[4, :, :2] = 0, 2, IGNORED
    grid = Grid(shape=(8, 8, 9), affine=np.diag([-1, -1, 1, 1.0]))
    slabs = Frame.around(grid, (slice(0, 9), slice(0, 8), slice(0, 8)), size=(8, 8), slab_mm=3).sample_labels(label)
    np.testing.assert_array_equal(slabs, label[1::3])


def test_independent_classes_do_not_add_up():
    classes = np.array([[0.3, 0.6, 0.7], [0.3, 0.9, 0.1]])
    assert decide(classes, 0.5).tolist() == [1, 2, 1]
    assert decide(classes, 0.5, independent=True).tolist() == [0, 2, 1]
