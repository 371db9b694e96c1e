"""The few-shot network on whole scans, with the shipped weights. Filling in is off, so that the network runs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.core.errors import InputError
from lungseg_monai.inference.few_shot_inferer import pool_shots
from lungseg_monai.inference.outlines import read_outlines
from lungseg_monai.inference.segmenter import Segmenter
from lungseg_monai.inference.support_steps import pair_shots
from lungseg_monai.inference.supports import Shot, class_names
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.synthetic import synthetic_chest
from tests.data_sets import dice, only


@pytest.fixture(scope="module")
def chest():
    return synthetic_chest(shape=(8, 160, 160))


@pytest.fixture(scope="module")
def bundle():
    return Bundle(SHIPPED / "fss_ncov", "cpu", confine=None, amp=False, fill=False)


def shot(height=None, grey=0.0):
    return Shot(planes=torch.full((2, 12, 12), grey), values=[1], height=height)


def test_slabs_take_the_shots_below_and_above_them():
    weights = pair_shots(torch.zeros(4, 12, 12), np.array([0, 0.3, 0.6, 1]), [*map(shot, (0.9, 0.2, 0.6, 0.9))])
    np.testing.assert_allclose(weights, [[0, 1, 0, 0], [0, 0.75, 0.25, 0], [0, 0, 1, 0], [0.5, 0, 0, 0.5]], atol=1e-9)


def test_without_heights_slabs_take_the_shots_that_look_most_like_them():
    shots = [shot(grey=grey) for grey in (0.1, 0.9, 0.5)]
    slabs = torch.stack([torch.zeros(12, 12), torch.ones(12, 12)])
    np.testing.assert_allclose(pair_shots(slabs, np.array([0, 1]), shots), [[0.5, 0, 0.5], [0, 0.5, 0.5]])
    np.testing.assert_allclose(pair_shots(slabs[:1], None, [*shots, shot(height=0.5)]), [[0.25] * 4])


def test_outlined_slices_come_back_and_their_classes_fill_the_scan(bundle, chest):
    lungs = np.array([0, 200, 7], np.uint8)[chest.lungs]
    case = bundle.run({"image": chest.scan, "supports": [{"mask": only([3], lungs)}]})
    mask = case["mask"]
    assert not case["warnings"]
    np.testing.assert_array_equal(mask[3], lungs[3])
    others = np.arange(len(mask)) != 3
    assert all(dice(mask[others] == value, lungs[others] == value) > 0.8 for value in (200, 7))


def test_each_support_slice_and_each_slab_is_encoded_once(bundle, chest):
    reader, encoded = bundle.parser.get_parsed_content("support_reader"), []
    supports = [reader({"image": chest.scan, "mask": only([2, 5], chest.lungs)})]
    encoder = bundle.parts["network"].backbone.encoder
    with encoder.register_forward_hook(lambda _, inputs, __: encoded.append(len(inputs[0]))):
        slabs = [bundle.run({"image": chest.scan, "supports": supports})["softmax"].shape[1] for _ in range(2)]
    assert sum(encoded) == sum(slabs) + 2 * 2  # with its mirror image


def test_shots_are_pooled_in_any_precision(chest):
    case = {"image": chest.scan, "fill": False, "supports": [{"mask": only([2, 5], chest.lungs > 0)}]}
    assert dice(Bundle(SHIPPED / "fss_ncov", "cpu").run(case)["mask"] > 0, chest.lungs > 0) > 0.85


def test_classes_may_come_from_different_supports_in_any_order(bundle, chest):
    supports = [{"mask": only([3], chest.lungs == 1) * np.uint8(9)}, {"mask": only([3, 4], chest.lungs == 2)}]
    first, second = (bundle.run({"image": chest.scan, "supports": at})["mask"] for at in (supports, supports[::-1]))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first[3], np.array([0, 9, 1])[chest.lungs[3]])


def test_another_scan_of_the_same_shape_does_not_get_the_outlines(chest):
    segment = Segmenter("fss_ncov", supports=[{"image": chest.scan, "mask": only([3], chest.lungs)}], device="cpu")
    assert segment(replace(chest.scan, name="renamed")).findings.facts["own_slices"] == 1
    other = synthetic_chest(shape=(8, 160, 160), seed=1)
    result = segment(other.scan)
    assert result.findings.facts["own_slices"] == 0 and dice(result.findings.voxels > 0, other.lungs > 0) > 0.85


def test_a_real_slice_follows_its_support(bundle, data):
    """The query is of a patient that the model was not trained on."""
    query, support = (read_scan(data / f"medseg/images/{name}.png") for name in ("000", "002"))
    for kind, values, least in (("labels", [1, 2], 0.65), ("lungs", [1, 2], 0.85), ("lungs", [2], 0.85)):
        truth, shown = (
            np.isin(read_mask(data / f"medseg/{kind}/{scan.name}.png", scan), values) for scan in (query, support)
        )
        assert (
            dice(bundle.run({"image": query, "supports": [{"image": support, "mask": shown}]})["mask"] > 0, truth)
            > least
        )


def test_a_shot_that_teaches_nothing_does_not_shrink_a_class(bundle, data):
    """All the consolidation of slice 057 is one small nodule."""

    def run(*names):
        scans = [read_scan(data / f"medseg/images/{name}.png") for name in names]
        supports = [{"image": at, "mask": read_mask(data / f"medseg/labels/{at.name}.png", at) == 2} for at in scans]
        return bundle.run({"image": read_scan(data / "medseg/images/003.png"), "supports": supports})

    typical, odd, both = run("032"), run("057"), run("057", "032")
    assert typical["mask"].sum() > 3000 > 10 * odd["mask"].sum()
    np.testing.assert_array_equal(both["mask"], typical["mask"])
    assert "has not learnt label 1" in odd["warnings"][0] and not both["warnings"] and not typical["warnings"]


def test_a_class_that_is_outlined_in_the_lungs_stays_there(chest):
    confined = Bundle(
        SHIPPED / "fss_ncov", "cpu", threshold=0.0, fill=False
    )  # so that the network claims its whole box
    case = confined.run({"image": chest.scan, "supports": [{"mask": only([3], chest.infection > 0)}]})
    np.testing.assert_array_equal(case["mask"][4], case["lungs"][4] > 0)


def test_what_lies_outside_the_lungs_box_is_reported(bundle, chest):
    mask = only([3], chest.lungs == 1).astype(np.uint8)
    mask[3, :8] = 1
    assert "outside the lungs' box" in bundle.run({"image": chest.scan, "supports": [{"mask": mask}]})["warnings"][0]
    mask[3, :8] = 2
    with pytest.raises(InputError, match="label 2 lies outside"):
        bundle.run({"image": chest.scan, "supports": [{"mask": mask}]})


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda lungs: lungs * 0, "is empty"),
        (lambda lungs: lungs[:, 1:], "another grid"),
        (lambda lungs: lungs * 0.5, "whole numbers"),
        (lambda lungs: (lungs > 0) * np.arange(160), "different values"),
        (lambda lungs: lungs * (np.arange(160) == 80)[:, None], "coronal"),
        (lambda lungs: lungs * (np.arange(160) % 20 == 5), "sagittal"),
    ],
)
def test_a_mask_that_is_no_support_is_refused(chest, spoil, reason):
    with pytest.raises(InputError, match=reason):
        read_outlines(spoil(chest.lungs), chest.scan)


def test_a_value_has_one_name(bundle, chest):
    support = bundle.parser.get_parsed_content("support_reader")({"image": chest.scan, "mask": only([3], chest.lungs)})
    first, second = (
        replace(support, outlines=replace(support.outlines, names={1: name})) for name in ("lung", "heart")
    )
    assert class_names([first, support]) == {1: "lung", 2: "label 2"}
    with pytest.raises(InputError, match="same number and name"):
        class_names([first, second])


def test_a_case_needs_a_support_and_a_few_shot_model(bundle, chest):
    with pytest.raises(InputError, match="has no support"):
        bundle.run({"image": chest.scan})
    with pytest.raises(InputError, match="no few-shot model"):
        Segmenter("lungs", supports=[])


def test_shots_that_disagree_do_not_shrink_a_class():
    distance = (torch.arange(60.0) - torch.tensor([[20.0], [29.0], [38.0]])).abs()
    logits = (4.2 - distance)[:, None]  # each marks 9 pixels that the others do not
    assert not (logits.mean(dim=0) > 0).any()
    pooled = pool_shots(logits, torch.tensor([0.2, 0.5, 0.3]))[0] > 0
    assert pooled.sum() == 9 and pooled[29]
    assert not (pool_shots(logits - 5, torch.full([3], 1 / 3)) > 0).any()
