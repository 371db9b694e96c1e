"""A person's masks, read and made to agree with the models'. A voxel of the phantom holds 0.2 ml."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import INFECTION_LABELS, LOBE_LABELS, LUNG_LABELS, SIDE_OF_LOBE
from lungseg_monai.inference.agreement import reconcile
from lungseg_monai.inference.given import read_given
from lungseg_monai.inference.sides import with_lobe_numbers, with_sides
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.write import write_mask
from tests.cohort.phantom_job import TRUTH, pipeline, save, truth
from tests.reports.phantom import segmentation

SCAN = segmentation().scan


@pytest.fixture
def read(tmp_path):
    return lambda name, voxels, **options: read_given(name, save(tmp_path / "mask.nii.gz", voxels), SCAN, **options)


def run(**masks):
    return pipeline()(SCAN, {name: replace(TRUTH[name], voxels=at, origin="file") for name, at in masks.items()})


def painted(name, where, value):
    voxels = truth(name)
    voxels[where] = value
    return voxels


def ml(voxels):
    return round(0.2 * np.count_nonzero(voxels), 1)


@pytest.mark.parametrize("values", [(1, 1), (255, 255), (2, 1), (3, 4), (1, 2)])
def test_lungs_get_their_sides_whatever_their_values(read, values):
    assert np.array_equal(read("lungs", np.array([0, *values])[truth("lungs")]).voxels, truth("lungs"))


@pytest.mark.parametrize("side", [1, 2])
def test_one_lung_gets_the_side_that_it_lies_on(read, side):
    lung = truth("lungs") == side
    assert np.array_equal(read("lungs", lung).voxels, lung * side)


def test_lungs_that_touch_are_parted_where_they_do(read):
    joined = painted("lungs", np.s_[5:8, 6:8, 17:23], 1)
    expected = joined.copy()
    expected[5:8, 6:8, 20:23] = 2
    assert np.array_equal(read("lungs", joined > 0).voxels, expected)


def test_a_stroke_with_the_other_lungs_brush_is_mended(read):
    stroke = np.s_[5:7, 10:14, 33:35]
    found = read("lungs", painted("lungs", stroke, 1), edited=LUNG_LABELS)
    assert np.array_equal(found.voxels, painted("lungs", stroke, 2))
    found = read("lobes", painted("lobes", stroke, 3), edited=LOBE_LABELS)
    assert np.array_equal(found.voxels, painted("lobes", stroke, 5))


def test_lobes_in_another_numbering_are_known_by_their_places(read):
    lobes = truth("lobes")
    lobes[2:8, 6:16, 7:17], lobes[2:8, 16:26, 7:17] = 2, 3
    for numbers in ([1, 2, 3, 4, 5], [3, 4, 5, 1, 2], [12, 13, 14, 10, 11]):
        assert np.array_equal(read("lobes", np.array([0, *numbers])[lobes]).voxels, lobes)


def test_real_lungs_and_lobes_get_their_own_values_back(data):
    folder = data / "chests" / "lidc-9"
    scan = read_scan(folder / "image.nii.gz")
    lobes = read_mask(folder / "lobes.nii.gz", scan)
    assert np.array_equal(with_lobe_numbers(np.array([0, 3, 4, 5, 1, 2], np.uint8)[lobes], scan), lobes)
    assert (with_sides(lobes.clip(max=1), scan) != SIDE_OF_LOBE[lobes]).sum() < 0.002 * np.count_nonzero(lobes)


@pytest.mark.parametrize(("values", "labels"), [((1, 1), 1), ((255, 255), 1), ((0, 0), 1), ((1, 2), 2), ((0, 2), 2)])
def test_a_binary_infection_mask_has_no_class(read, values, labels):
    voxels = np.array([0, *values])[truth("infection")]
    found = read("infection", voxels)
    assert found.labels == (INFECTION_LABELS if labels == 2 else {1: "infection"})
    assert np.array_equal(found.voxels, voxels.clip(max=labels))


def test_our_own_mask_keeps_its_classes(read, tmp_path):
    glass = truth("infection") % 2
    own = write_mask(glass, SCAN.grid, tmp_path / "own", INFECTION_LABELS)
    assert read_given("infection", own, SCAN).labels == INFECTION_LABELS
    assert read("infection", glass, edited=INFECTION_LABELS).labels == INFECTION_LABELS
    with pytest.raises(InputError, match="not of infection"):
        read_given("infection", write_mask(truth("lungs"), SCAN.grid, tmp_path / "lungs", LUNG_LABELS), SCAN)


@pytest.mark.parametrize(
    ("name", "voxels", "cause"),
    [
        ("lungs", truth("lungs") * 0, "is empty"),
        ("lungs", truth("lobes"), "holds the values 1, 2, 3, 4, 5"),
        ("lungs", truth("effusion"), "does not lie on the lungs"),
        ("lungs", truth("lungs")[1:], "another grid"),
        ("lobes", truth("lungs"), "do not lie where lobes do"),
        ("infection", painted("infection", np.s_[3, 9, 9], 3), "holds the values 1, 2, 3"),
    ],
)
def test_a_mask_that_cannot_be_what_it_is_given_for_is_refused(read, name, voxels, cause):
    with pytest.raises(InputError, match=f"mask.nii.gz: .*{cause}"):
        read(name, voxels)


def test_a_persons_infection_extends_the_models_lungs_into_its_effusion():
    behind = np.s_[2:5, 26:29, 7:17]
    result = run(infection=painted("infection", behind, 2))
    assert [ml(found.voxels) for found in result.maps.values()] == [618, 618, 30, 60]
    assert (result.maps["lobes"].voxels[behind] == 3).all()
    assert "by 18.0 ml" in result.scan.warnings[0]


def test_a_stray_stroke_is_not_counted_and_a_mask_of_strays_is_refused():
    result = run(infection=painted("infection", np.s_[12, 32, 37:39], 1))
    assert (ml(result.lungs), ml(result.infection)) == (600, 42)
    assert "0.4 ml, lies outside the lungs" in result.scan.warnings[0]
    with pytest.raises(InputError, match="most of its infection mask"):
        run(infection=painted("infection", np.s_[12, 25:, :], 1))


def test_lobes_alone_give_the_lungs():
    result = run(lobes=painted("lobes", np.s_[2], 0))
    assert np.array_equal(result.lungs, painted("lungs", np.s_[2], 0))
    assert (result.maps["lungs"].origin, result.maps["lungs"].model) == ("file", None)


def test_a_persons_lungs_bound_the_lobes_and_the_infection():
    result = run(lungs=painted("lungs", np.s_[10], 0), lobes=truth("lobes"), infection=truth("infection"))
    assert [ml(result.maps[name].voxels) for name in ("lungs", "lobes", "infection")] == [560, 560, 32]
    assert all(words in " ".join(result.scan.warnings) for words in ("infection mask, 10.0 ml", "lobe mask, 40.0 ml"))


def test_lobes_that_miss_much_of_the_given_lungs_are_refused():
    with pytest.raises(InputError, match="much of the left lung uncovered"):
        run(lungs=truth("lungs"), lobes=truth("lobes") * (truth("lobes") != 5))


def test_the_models_effusion_yields_to_given_lungs_and_they_to_a_persons():
    wider = painted("lungs", np.s_[2:7, 26:30, 7:17], 1)
    result = run(lungs=wider)
    assert (ml(result.lungs), ml(result.maps["effusion"].voxels)) == (640, 8) and "40.0 ml" in result.scan.warnings[0]
    result = run(lungs=wider, effusion=truth("effusion"))
    assert (ml(result.lungs), ml(result.maps["effusion"].voxels)) == (600, 48)


@pytest.mark.parametrize("names", [names for count in range(1, 5) for names in combinations(TRUTH, count)])
def test_the_maps_agree_whichever_a_person_drew(names):
    rng = np.random.default_rng(len("".join(names)))

    def roughened(voxels):
        chance = rng.random(voxels.shape)
        return np.where(chance < 0.2, ndimage.grey_dilation(voxels, (1, 3, 3)), voxels * (chance < 0.95))

    result = run(**{name: roughened(truth(name)) for name in names})

    assert np.array_equal(SIDE_OF_LOBE[result.maps["lobes"].voxels], result.lungs)
    assert not result.infection[result.lungs == 0].any() and not result.maps["effusion"].voxels[result.lungs > 0].any()
    again = reconcile(result)
    assert all(np.array_equal(again.maps[name].voxels, result.maps[name].voxels) for name in TRUTH)
