from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lungseg_monai.core.grid import Grid
from lungseg_monai.transforms.frame import Frame
from lungseg_monai.transforms.restore import SmoothSlabsd


def smoothed(pred, spacing):
    grid = Grid(shape=(2, 2, pred.shape[1]), affine=np.diag([1, 1, spacing, 1.0]))
    frame = Frame.around(grid, (slice(0, pred.shape[1]), slice(0, 2), slice(0, 2)), size=(2, 2), slab_mm=1)
    return SmoothSlabsd(sigma_mm=4)({"pred": pred, "frame": frame, "scan": SimpleNamespace(grid=grid)})["pred"]


@pytest.mark.parametrize("spacing", [2, 3, 6, 20])
def test_a_lesion_keeps_its_place_and_amount_and_spreads_by_millimetres(spacing):
    pred = torch.zeros(1, 31, 2, 2)
    pred[:, 15] = 1
    profile, places = smoothed(pred, spacing)[0, :, 0, 0].numpy(), (np.arange(31) - 15) * spacing
    assert profile.sum() == pytest.approx(1) and profile @ places == pytest.approx(0, abs=1e-5)
    assert np.sqrt(profile @ places**2) == pytest.approx(4 if spacing < 20 else 0, abs=0.3)


def test_probabilities_add_up_to_one_at_the_ends_too():
    pred = torch.rand(3, 5, 2, 2, generator=torch.Generator().manual_seed(0)).softmax(dim=0)
    torch.testing.assert_close(smoothed(pred, 3).sum(dim=0), torch.ones(5, 2, 2))
