import numpy as np
import pytest
import torch

from lungseg_monai.scans.synthetic import synthetic_chest
from lungseg_monai.transforms import CropSlabsd, CropVolumed, RestoreMaskd
from tests.data_sets import dice


@pytest.fixture(scope="module")
def case():
    chest = synthetic_chest(shape=(24, 96, 112))
    return {"scan": chest.scan, "lungs": chest.lungs}


def test_neighbouring_slabs_and_masks_become_channels(case):
    options = {"around": "lungs", "size": (32, 48), "slab_mm": 3}
    plain = CropSlabsd(**options)(case)["image"][0]
    below, own, above, right, lungs = CropSlabsd("ct", neighbours=1, masks=["right lung", "lungs"], **options)(case)[
        "ct"
    ]
    assert torch.equal(own, plain) and torch.equal(below[1:], plain[:-1]) and torch.equal(above[:-1], plain[1:])
    assert torch.equal(below[0], plain[0])
    assert right[..., :20].sum() > 0.9 * right.sum() and 0.4 < right.sum() / lungs.sum() < 0.7


@pytest.mark.parametrize("mm", [2.5, 4, 6])
def test_cubic_voxels_keep_the_volume_and_lead_back(case, mm):
    cropped = CropVolumed(around="body", voxel_mm=mm, masks=["lungs"])(case)
    inside = cropped["image"][1]
    assert inside.sum() * mm**3 / 1000 == pytest.approx(case["scan"].grid.slice_ml(case["lungs"]).sum(), rel=0.03)
    mask = RestoreMaskd()({**cropped, "pred": torch.stack([1 - inside, inside])})["mask"]
    assert dice(mask > 0, np.asarray(case["lungs"]) > 0) > 0.98
