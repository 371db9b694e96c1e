import pytest
import torch
from monai.transforms import MapTransform

from lungseg_monai import transforms
from lungseg_monai.transforms import (
    RandCutMixBatchd,
    RandFillLungBatchd,
    RandGasBatchd,
    RandScannerBatchd,
    RandWarpBatchd,
)


def two_lungs(device="cpu"):
    label = torch.zeros(6, 3, 40, 60, device=device)
    for sample in range(6):
        label[sample, 0, 10 + sample : 30, 10:25], label[sample, 1, 10:30, 35 + sample : 50] = 1, 1
    return {"image": 0.8 - 0.6 * label.sum(1, keepdim=True), "label": label}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "transform",
    [
        RandWarpBatchd([32, 32], mirror_swaps=True),
        RandScannerBatchd(1),
        RandFillLungBatchd(1),
        RandGasBatchd(1),
        RandCutMixBatchd(1),
    ],
)
def test_is_seeded_and_leaves_its_input_alone(transform, device):
    batch = two_lungs(device)
    first, again, other = (transform.set_random_state(seed)(batch)["image"] for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert first.min() >= 0 and first.max() <= 1
    assert all(torch.equal(batch[key], values) for key, values in two_lungs(device).items())


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("transform", [RandWarpBatchd([24, 36]), RandCutMixBatchd(1)])
def test_the_label_follows_the_image(transform, seed):
    label = two_lungs()["label"]
    batch = transform.set_random_state(seed)({"image": 0.4 * label.sum(1, keepdim=True), "label": label})
    assert torch.allclose(batch["image"], 0.4 * batch["label"].sum(1, keepdim=True), atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_the_right_lung_stays_on_the_left_of_a_mirrored_slice(seed):
    label = RandWarpBatchd([40, 60], mirror_swaps=True).set_random_state(seed)(two_lungs())["label"]
    column = (label * torch.arange(60)).sum((2, 3)) / label.sum((2, 3))
    assert (column[:, 0] < column[:, 1]).all()


def test_a_warp_with_nothing_to_do_is_the_identity():
    still = RandWarpBatchd([40, 60], degrees=0, zoom=(1, 1), stretch=0, shift=0, bend=0, mirror=0)
    assert torch.allclose(still(two_lungs())["image"], two_lungs()["image"], atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(RandWarpBatchd, {"patch": [32, 32], "mirror_swaps": True}), (RandFillLungBatchd, {}), (RandCutMixBatchd, {})],
)
def test_any_keys_serve(kind, settings):
    batch = two_lungs()
    usual = kind(**settings).set_random_state(0)(batch)
    renamed = kind(keys=["ct", "mask"], **settings).set_random_state(0)({"ct": batch["image"], "mask": batch["label"]})
    assert torch.equal(renamed["ct"], usual["image"]) and torch.equal(renamed["mask"], usual["label"])


@pytest.mark.parametrize("transform", [RandScannerBatchd(1, noise=0), RandFillLungBatchd(), RandGasBatchd()])
def test_neighbouring_slices_change_alike(transform):
    batch = two_lungs()
    three = transform.set_random_state(0)(batch | {"image": batch["image"].repeat(1, 3, 1, 1)})["image"]
    assert not torch.equal(three[:, :1], batch["image"]) and torch.allclose(three[:, 0], three[:, 2], atol=1e-6)


@pytest.mark.parametrize("name", [name for name in transforms.__all__ if name.endswith("d")])
def test_a_dictionary_transform_is_monais_kind(name):
    assert issubclass(getattr(transforms, name), MapTransform)
