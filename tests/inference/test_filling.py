"""Filling in a scan from its own outlines, on shapes whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from monai.transforms import Compose

from lungseg_monai.bundle.loaded import Bundle, infer
from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.core.errors import InputError
from lungseg_monai.inference.fill_step import FillOutlinesd, next_slice
from lungseg_monai.inference.outlines import NONE_VALUE
from lungseg_monai.scans.synthetic import synthetic_chest
from tests.anatomy import scan_from
from tests.data_sets import dice, only

SHAPE, STEPS = (70, 64, 96), (2.0, 1.5, 1.5)
Z, Y, X = (at * step for at, step in zip(np.indices(SHAPE), STEPS, strict=True))
LUNGS = ((Z > 100) & (X > 120)).astype(np.uint8)  # in a corner, so that all else is outside their box


@pytest.fixture(scope="module")
def bundle():
    return Bundle(SHIPPED / "fss_ncov", "cpu")


@pytest.fixture(scope="module")
def chest():
    return synthetic_chest(shape=(12, 128, 128))


def ball(z, y, x, radius):
    return (Z - z) ** 2 + (Y - y) ** 2 + (X - x) ** 2 < radius**2


def tube(x, radius=10):
    return (Y - 48) ** 2 + (X - x) ** 2 < radius**2


def fill(bundle, bright, *masks, measured=True):
    """``bright`` is only 70 HU above the soft tissue around it."""
    hu = np.random.default_rng(0).normal(20, 12, SHAPE) + 70 * bright
    scan = replace(scan_from(hu.astype(np.int16), STEPS), checked=True)
    scan = replace(scan, grid=replace(scan.grid, measured=measured))
    return bundle.run({"image": scan, "lungs": LUNGS, "supports": [{"mask": mask, "lungs": LUNGS} for mask in masks]})


def marked_empty(mask, *slices):
    mask = mask.astype(np.uint8)
    mask[list(slices), 0, 0] = NONE_VALUE
    return mask


def test_one_outline_gives_its_structure_and_not_the_lookalike_beside_it(bundle):
    organ = ball(70, 48, 40, 20)
    case = fill(bundle, organ | ball(70, 48, 95, 20) | ball(14, 48, 40, 20), only(35, organ))
    assert dice(case["mask"] > 0, organ) > 0.9
    assert not case["warnings"] and case["facts"]["filled"] == {"label 1": {"guide": None, "model": None}}


def test_it_does_not_pass_through_a_neck_into_a_neighbour(bundle):
    organ, neighbour = ball(80, 48, 60, 30), Z < 46
    mask = fill(bundle, organ | neighbour | (tube(60, 8) & (Z < 80)), only(35, organ))["mask"] > 0
    assert dice(mask, organ) > 0.85 and (mask & neighbour).sum() < 0.01 * organ.sum()


def test_a_winding_tube_is_followed_between_outlines_that_miss_the_bend(bundle):
    vessel = tube(40 + 25 * np.sin(Z / 138 * np.pi))
    assert dice(fill(bundle, vessel, only([0, 69], vessel))["mask"] > 0, vessel) > 0.85


def test_an_end_without_an_edge_is_reported_until_a_slice_is_marked_as_holding_none(bundle):
    vessel = tube(40, 14)
    (warning,) = fill(bundle, vessel, only(35, vessel))["warnings"]
    assert "towards the feet and the head is a guess" in warning
    case = fill(bundle, vessel, marked_empty(only(35, vessel), 30, 40))
    assert case["mask"][34].any() and not case["mask"][:31].any() and not case["mask"][40:].any()
    assert not case["warnings"] and case["classes"] == {1: "label 1"} and case["facts"]["empty_slices"] == 2


def test_a_mark_just_past_the_end_does_not_shrink_a_structure(bundle):
    organ = tube(40, 24) & (abs(Z - 70) < 16)
    mask = fill(bundle, organ, marked_empty(only(35, organ), 27, 43))["mask"] > 0
    assert dice(mask, organ) > 0.9


def test_two_small_lesions_of_one_class_are_each_filled_and_not_joined(bundle):
    lesions = ball(30, 30, 30, 6) | ball(100, 60, 80, 8)
    mask = fill(bundle, lesions, only([15, 50], lesions))["mask"] > 0
    assert min(dice(mask[part], lesions[part]) for part in (np.s_[:32], np.s_[32:])) > 0.75


def test_a_tiny_lesion_is_not_drawn_on_a_slice_that_shows_none(bundle):
    lesion = tube(42, 3) & (Z >= 68) & (Z <= 70)
    mask = fill(bundle, 3 * lesion, only(35, lesion))["mask"] > 0
    assert dice(mask[34], lesion[34]) > 0.7 and not mask[36:].any()


def test_a_mask_speaks_only_for_its_own_classes(bundle):
    big, small = ball(70, 48, 40, 24), ball(80, 48, 95, 8)
    outlines = only(35, big) * np.uint8(1), only(40, small) * np.uint8(2)
    apart = fill(bundle, big | small, *outlines)
    assert dice(apart["mask"] == 1, big) > 0.9 and dice(apart["mask"] == 2, small) > 0.75 and not apart["warnings"]
    together = fill(bundle, big | small, sum(outlines))
    assert not (together["mask"][40:] == 1).any()
    assert any("counts as holding no label 1" in line for line in together["warnings"])


def test_a_stack_with_no_spacing_is_filled(bundle):
    vessel = tube(40)
    assert dice(fill(bundle, vessel, only([0, 35, 69], vessel), measured=False)["mask"] > 0, vessel) > 0.85


def test_a_single_pixel_and_a_scan_that_is_all_outlined_come_back(bundle):
    speck = ball(0, 0, 0, 1)
    assert fill(bundle, speck, speck)["mask"][0, 0, 0] == 1
    case = fill(bundle, tube(40), tube(40))
    assert np.array_equal(case["mask"], tube(40)) and case["facts"]["next_slice"] is None


def test_a_slice_cannot_be_both_outlined_and_empty(bundle):
    with pytest.raises(InputError, match="slice 35 from the top is outlined, and also marked"):
        fill(bundle, tube(40), marked_empty(only(35, tube(40)), 35))


def test_the_next_slice_is_amid_what_was_filled_in_far_from_outlines():
    heights, areas = np.arange(41.0), np.ones(41)
    assert 22 <= next_slice(areas, heights, {0, 8, 40}) <= 26
    assert next_slice(areas * (heights == 4), heights, {0, 8, 40}) == 4


def test_a_shipped_model_guides_the_class_that_it_matches(bundle, chest):
    left = chest.lungs == 2
    case = bundle.run({"image": chest.scan, "supports": [{"mask": only([4, 8], left)}]})
    assert case["facts"]["filled"]["label 1"]["guide"] == "left lung" and dice(case["mask"] > 0, left) > 0.9


def test_infection_is_found_beyond_the_outlined_lesions_as_tightly_as_they_were_drawn(bundle, chest):
    infected = chest.infection > 0
    slices = np.argsort(infected.sum(axis=(1, 2)))[-2:].tolist()
    outlines = infected, infected & (chest.scan.hu > np.percentile(chest.scan.hu[infected], 35))
    loose, tight = (bundle.run({"image": chest.scan, "supports": [{"mask": only(slices, at)}]}) for at in outlines)
    assert loose["facts"]["filled"]["label 1"]["model"]["name"] == "infection"
    loose, tight, infected = (np.delete(at > 0, slices, axis=0) for at in (loose["mask"], tight["mask"], infected))
    assert dice(loose, infected) > 0.6 and 0 < tight.sum() < 0.9 * loose.sum()


def test_the_network_gives_a_second_opinion_on_infection(bundle, chest):
    infected = chest.infection > 0
    case = {"image": chest.scan, "supports": [{"mask": only(int(infected.sum(axis=(1, 2)).argmax()), infected)}]}
    steps = Compose([*bundle.parts["postprocessing"].transforms[:-1], FillOutlinesd(device="cpu")])
    both, alone = bundle.run(case)["mask"], infer(case, **bundle.parts | {"postprocessing": steps})["mask"]
    assert dice(both > 0, infected) > 0.6 and not np.array_equal(both, alone)


def test_a_class_from_another_scan_is_found_beside_one_that_is_filled(bundle, chest):
    other = synthetic_chest(shape=(12, 128, 128), seed=1)
    supports = [{"mask": only(6, chest.lungs == 1)}, {"image": other.scan, "mask": only(6, other.lungs & 2)}]
    case = bundle.run({"image": chest.scan, "supports": supports})
    assert list(case["facts"]["filled"]) == ["label 1"]
    assert all(dice(case["mask"] == side, chest.lungs == side) > 0.75 for side in (1, 2))
