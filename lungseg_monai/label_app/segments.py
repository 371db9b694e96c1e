"""What the values in a label from a viewer mean, and which models may learn from it.

MONAI Label keeps one final label for a scan, and both lungs and infection are 1 and 2. So a label goes by its segments'
names or, with none, by how it lies on the lungs.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import INFECTION_LABELS, LOBE_LABELS, LUNG_LABELS, SIDE_OF_LOBE, UNKNOWN_CLASS
from lungseg_monai.evaluation.case import values_in
from lungseg_monai.evaluation.figures import overlap
from lungseg_monai.label_app.served import INFECTION_TAG, LUNGS_TAG

Classes = Mapping[str, Mapping[int, str]]
"""For each tag, the names of its values."""

_SAME_LUNG = 0.8  # Dice with a lung, or the share of it that is covered, on the slices that are labelled


def segment_names(label_info: Any, present: set[int], shown: str) -> dict[int, str]:
    """Each value's name, from a request's ``label_info``.

    3D Slicer numbers the voxels by their place in that list, but its ``idx`` also counts segments that it left out,
    such as scribbles. Other clients mean what ``idx`` says. Where the two differ, the values that are present decide.
    """
    try:
        by_place = {place: str(segment["name"]) for place, segment in enumerate(label_info, 1)}
        stated = {
            int(segment.get("idx", segment.get("id", place))): by_place[place]
            for place, segment in enumerate(label_info, 1)
        }
    except KeyError, TypeError, ValueError:
        raise InputError(f'{shown}: its label_info is not a list of {{"name": ..., "idx": ...}}; send one.') from None
    fitting = [names for names in (stated, by_place) if present <= names.keys()]
    if not fitting:
        raise InputError(
            f"{shown}: its label_info does not name the values {sorted(present - stated.keys())}; add them."
        )
    if any(fitting[0][value] != fitting[-1][value] for value in present):
        raise InputError(
            f"{shown}: the order of its label_info and their idx give the values different names; "
            "list the segments from 1 up or, in 3D Slicer, delete the scribbles' segments."
        )
    return fitting[0]


def split_by_names(label: np.ndarray, names: Mapping[int, str], classes: Classes) -> dict[str, np.ndarray]:
    """A mask in each model's own values, for every model that has something drawn for it.

    Viewers send every segment, used or not, so an empty one says nothing, unless all are: then the scan is clear.
    """
    present = values_in(label)
    masks = {}
    for tag, labels in classes.items():
        own = _own_values(tag, labels)
        found = {value: own[_plain(name)] for value, name in names.items() if _plain(name) in own}
        if is_anatomy(labels):
            found = _anatomy(labels, names, classes)
            if not present & {value for value, name in names.items() if _plain(name) in own.keys() - {"effusion"}}:
                continue
        elif not (present & found.keys() if present else found):
            continue
        masks[tag] = np.array([found.get(value, 0) for value in range(256)], dtype=np.uint8)[label]
    return masks


def is_anatomy(labels: Mapping[int, str]) -> bool:
    """Whether a model's classes make up the lungs, so that findings lie inside them."""
    return LUNG_LABELS.items() <= labels.items() or labels == LOBE_LABELS


def _anatomy(labels: Mapping[int, str], names: Mapping[int, str], classes: Classes) -> dict[int, int]:
    """A label has one value a voxel, so a lobe or a finding hides the lung that it lies in. Effusion is not lung."""
    known = {name: UNKNOWN_CLASS for tag, theirs in classes.items() for name in _own_values(tag, theirs)}
    sides = {name: int(SIDE_OF_LOBE[value]) for value, name in LOBE_LABELS.items()}
    known |= {"effusion": 0} | sides | {name: value for value, name in labels.items()}
    return {value: known[_plain(name)] for value, name in names.items() if _plain(name) in known}


def _own_values(tag: str, labels: Mapping[int, str]) -> dict[str, int]:
    """A model's values by name. One that tells ground-glass from consolidation and one that does not share labels."""
    own = {_plain(name): value for value, name in labels.items()}
    if tag == INFECTION_TAG:
        return own | {"infection": UNKNOWN_CLASS}
    if own.keys() == {"infection"}:
        return own | dict.fromkeys(map(_plain, INFECTION_LABELS.values()), own["infection"])
    return own


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def tag_by_shape(label: np.ndarray, lungs: np.ndarray, shown: str) -> str:
    """For a label with no names, in the values that ``lungseg segment`` writes. ``lungs`` is the model's mask."""
    cure = f"name its segments in label_info, or submit it with the tag {LUNGS_TAG} or {INFECTION_TAG}."
    if stray := values_in(label) - INFECTION_LABELS.keys():
        raise InputError(f"{shown}: has no names for the values {sorted(stray)}; use 1 and 2, or {cure}")
    drawn = label.any(axis=(1, 2))
    label, lungs = label[drawn], lungs[drawn]
    if all(overlap(label == side, lungs == side).get("dice", 0) >= _SAME_LUNG for side in (1, 2)):
        return LUNGS_TAG
    if any(overlap(label > 0, lungs == side).get("sensitivity", 0) >= _SAME_LUNG for side in (1, 2)):
        raise InputError(f"{shown}: fills a whole lung, so it could be lungs or infection; {cure}")
    return INFECTION_TAG


def is_binary(label: np.ndarray, tag: str) -> bool:
    """Whether a label with no names says only where infection is. Its 1 must not be taught as ground-glass."""
    return tag == INFECTION_TAG and values_in(label) == {1}
