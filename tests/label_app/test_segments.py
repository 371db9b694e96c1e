import numpy as np
import pytest

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import INFECTION_LABELS, LOBE_LABELS, LUNG_LABELS, UNKNOWN_CLASS
from lungseg_monai.label_app.segments import segment_names, split_by_names, tag_by_shape

CLASSES = {"final-lungs": LUNG_LABELS, "final-infection": INFECTION_LABELS, "binary": {1: "infection"}}


def listed(**numbers):
    return [{"name": name, "idx": number} for name, number in numbers.items()]


def test_slicer_counts_scribbles_in_idx_but_not_in_the_voxels():
    assert segment_names(listed(a=1, b=4), {1, 2}, "x") == {1: "a", 2: "b"}


def test_a_script_means_its_idx():
    assert segment_names(listed(b=2), {2}, "x") == {2: "b"}


@pytest.mark.parametrize(
    ("label_info", "cause"),
    [(listed(b=2, a=1), "different names"), (listed(a=1), r"does not name the values \[2\]"), (["a"], "not a list")],
)
def test_names_that_do_not_settle_it_are_refused(label_info, cause):
    with pytest.raises(InputError, match=cause):
        segment_names(label_info, {1, 2}, "x")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({1: "Consolidation", 2: "ground_glass"}, {"final-infection": [0, 2, 1], "binary": [0, 1, 1]}),
        ({1: "infection", 2: "liver"}, {"final-infection": [0, UNKNOWN_CLASS, 0], "binary": [0, 1, 0]}),
        ({1: "left lung", 2: "liver", 3: "ground-glass"}, {"final-lungs": [0, 2, 0]}),
        ({1: "liver", 2: "spleen", 3: "ground-glass"}, {}),
    ],
)
def test_names_decide_and_values_do_not(names, expected):
    masks = split_by_names(np.uint8([[[0, 1, 2]]]), names, CLASSES)
    assert {tag: mask.ravel().tolist() for tag, mask in masks.items()} == expected


def test_lungs_that_are_partly_drawn_or_swapped_never_pass_for_infection(chest):
    one_slice = chest.lungs * (np.arange(5) == 2)[:, None, None].astype(np.uint8)
    assert tag_by_shape(one_slice, chest.lungs, "x") == "final-lungs"
    for label in ((chest.lungs == 1).view(np.uint8), np.uint8([0, 2, 1])[chest.lungs]):
        with pytest.raises(InputError, match="could be lungs or infection"):
            tag_by_shape(label, chest.lungs, "x")


def test_lobes_findings_and_effusion_each_teach_the_right_anatomy():
    classes = {
        "final-lungs": LUNG_LABELS,
        "final-chest": LUNG_LABELS | {3: "effusion"},
        "final-lobes": LOBE_LABELS,
        "final-infection": INFECTION_LABELS,
    }
    names = dict(enumerate(["right lung", "effusion", "left lower lobe", "consolidation"], 1))
    masks = split_by_names(np.arange(5, dtype=np.uint8).reshape(1, 1, 5), names, classes)
    assert {tag: mask.ravel().tolist() for tag, mask in masks.items()} == {
        "final-lungs": [0, 1, 0, 2, 255],
        "final-chest": [0, 1, 3, 2, 255],
        "final-lobes": [0, 255, 0, 5, 255],
        "final-infection": [0, 0, 0, 0, 2],
    }
    assert not split_by_names(np.array([[[0, 2]]], np.uint8), names, classes)  # Effusion alone says nothing of lungs.
