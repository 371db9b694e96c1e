import numpy as np
import pytest
import torch

from lungseg_monai.scans.synthetic import synthetic_chest
from lungseg_monai.training.lung_phantoms import lung_phantom
from lungseg_monai.transforms import (
    CropVolumed,
    RandAcquisitionBatchd,
    RandGasPocketsBatchd,
    RandOpacityBatchd,
    RandPartialViewBatchd,
    RandPleuraBatchd,
    RandWarpBatchd,
)
from lungseg_monai.transforms.painting import widened

SEEDS = range(6)


@pytest.fixture(scope="module")
def batch():
    chest = synthetic_chest(shape=(40, 64, 64))
    crop = CropVolumed(around="body", voxel_mm=6, masks=["right lung", "left lung"])
    channels = crop({"scan": chest.scan, "lungs": chest.lungs})["image"][None]
    return {"image": channels[:, :1], "label": torch.cat([channels[:, 1:], torch.zeros_like(channels)], dim=1)}


def run(transform, batch, seed):
    return transform.set_random_state(seed)(batch)


@pytest.mark.parametrize(
    "kind", [RandOpacityBatchd, RandPleuraBatchd, RandGasPocketsBatchd, RandAcquisitionBatchd, RandPartialViewBatchd]
)
def test_a_seed_fixes_the_result_and_the_input_is_left_alone(batch, kind):
    before = {key: values.clone() for key, values in batch.items()}
    first, again, other = (run(kind(prob=1), batch, seed)["image"] for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other) and 0 <= first.min() <= first.max() <= 1
    assert all(torch.equal(batch[key], before[key]) for key in batch)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_opacity_fills_only_the_lungs_and_keeps_their_label(batch, seed):
    painted = run(RandOpacityBatchd(prob=1, mm=6), batch, seed)
    change, near = (painted["image"] - batch["image"])[0, 0], widened(batch["label"][0].sum(0), 2) > 0
    assert change[near].mean() > 0 and change[~near].abs().max() < 1e-5
    assert torch.equal(painted["label"], batch["label"])


@pytest.mark.parametrize("seed", SEEDS)
def test_fluid_takes_the_place_of_lung_and_air_takes_it_away(batch, seed):
    cavity = batch["label"][0].sum(0)
    fluid, air = (run(RandPleuraBatchd(prob=1, air=share, mm=6), batch, seed) for share in (0, 1))
    torch.testing.assert_close(fluid["label"][0].sum(0), cavity)
    effusion = fluid["label"][0, 2] > 0.7
    assert effusion.any() and abs(fluid["image"][0, 0][effusion].median() * 1500 - 1250) < 120
    gone = cavity - air["label"][0].sum(0) > 0.7
    assert not air["label"][0, 2].any() and air["image"][0, 0][gone].median() * 1500 - 1250 < -800


@pytest.mark.parametrize("seed", SEEDS)
def test_a_warped_volume_keeps_its_label_on_its_image_and_its_right_lung_first(batch, seed):
    lungs = {"image": batch["label"].sum(1, keepdim=True), "label": batch["label"]}
    warped = run(RandWarpBatchd(patch=(48, 40, 56), bend=1, mirror_swaps=True), lungs, seed)
    torch.testing.assert_close(warped["label"].sum(1, keepdim=True), warped["image"])
    right, left = (side.nonzero()[:, 2].float().mean() for side in warped["label"][0, :2])
    assert right < left


def test_a_phantom_has_no_vessels_across_its_fissures():
    lobes = np.zeros((48, 36, 60), np.uint8)
    for value, place in enumerate([np.s_[32:45], np.s_[20:32], np.s_[3:20], np.s_[20:45], np.s_[3:20]], 1):
        lobes[place, 3:33, np.s_[3:27] if value < 4 else np.s_[33:57]] = value
    hu = lung_phantom(lobes, 2.5, seed=0)
    assert np.array_equal(hu, lung_phantom(lobes, 2.5, seed=0)) and -960 < np.median(hu[lobes > 0]) < -600
    assert hu[19:21, 6:30, 6:16].std() < 0.6 * hu[8:14, 6:30, 6:16].std()
