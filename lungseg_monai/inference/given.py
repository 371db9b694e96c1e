"""Masks that a person made, read as label maps that stand in for their models."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import (
    EFFUSION_LABELS,
    INFECTION_LABELS,
    LOBE_LABELS,
    LUNG_LABELS,
    UNKNOWN_CLASS,
    LabelMap,
)
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.plausibility import seem_lungs
from lungseg_monai.inference.sides import with_lobe_numbers, with_sides
from lungseg_monai.scans.classes import read_classes
from lungseg_monai.scans.masks import read_mask, read_segment_names, tells_classes_apart

_LABELS = {"lungs": LUNG_LABELS, "lobes": LOBE_LABELS, "effusion": EFFUSION_LABELS, "infection": INFECTION_LABELS}
_NO_CLASS = {1: "infection"}


def read_given(
    name: str, path: Path, scan: Scan, edited: Mapping[int, str] | None = None, others: Sequence[int] | None = ()
) -> LabelMap:
    """The map of that name from a mask file on the scan's grid, with our own values whatever the file's are.

    Args:
        edited: if the file is an edit of one of our masks, the labels that this had.
        others: flat indices of some voxels at which that mask had a class past the first. None if they are not known.
    """
    labels = dict(edited or _LABELS[name])
    voxels = read_classes(path, scan, labels) if name != "mask" else read_mask(path, scan)
    values = [int(value) for value in np.flatnonzero(sum(np.bincount(at.ravel(), minlength=256) for at in voxels))]
    values = [value for value in values if value]
    if name in ("lungs", "lobes"):
        voxels = _anatomy(name, path, voxels, values, scan, edited=edited is not None)
    elif name == "infection" and edited is None:
        voxels, labels = _infection(path, voxels, values)
    elif name == "infection" and len(labels) > 1 and _lost_classes(path, voxels, values, others):
        voxels, labels = voxels.clip(max=1), _NO_CLASS
    elif len(labels) == 1 and (len(values) == 1 or name == "effusion"):
        voxels = (voxels > 0) * np.uint8(*labels)
    elif not {*values} <= labels.keys():
        raise _strange(path, values, labels)
    return LabelMap(voxels=voxels, labels=labels, origin="file" if edited is None else "edit")


def _anatomy(name: str, path: Path, voxels: np.ndarray, values: list[int], scan: Scan, *, edited: bool) -> np.ndarray:
    if not values:
        raise InputError(f"{path}: is empty. Correct or remove the mask.")
    if not seem_lungs(scan, voxels):
        raise InputError(
            f"{path}: does not lie on the lungs of {scan.name}. Give the mask that was drawn on that scan."
        )
    if name == "lobes":
        if (lobes := with_lobe_numbers(voxels, scan, edited=edited)) is None:
            raise InputError(f"{path}: its values do not lie where lobes do. Number them as {_listed(LOBE_LABELS)}.")
        return lobes
    if len(values) > 2:
        raise _strange(path, values, LUNG_LABELS)
    if (lungs := with_sides(voxels, scan)) is None:
        raise InputError(f"{path}: its right and left cannot be told apart. Number them as {_listed(LUNG_LABELS)}.")
    return lungs


def _infection(path: Path, voxels: np.ndarray, values: list[int]) -> tuple[np.ndarray, dict[int, str]]:
    """A mask of one value says nothing of the class, unless the file names it."""
    if (stated := _stated_labels(path)) and {*values} <= stated.keys():
        if {*stated.values()} & {*LUNG_LABELS.values(), *LOBE_LABELS.values(), *EFFUSION_LABELS.values()}:
            raise InputError(f"{path}: is a mask of {_listed(stated)}, not of infection. Check the option's path.")
        return voxels, stated
    named = any("ground" in name.casefold() for name in read_segment_names(path).values())
    if {*values} <= INFECTION_LABELS.keys() and (named or tells_classes_apart(values, INFECTION_LABELS)):
        return voxels, INFECTION_LABELS
    if len(values) > 1 and not {*values} <= {*INFECTION_LABELS, UNKNOWN_CLASS}:
        raise _strange(path, values, INFECTION_LABELS)
    return voxels.clip(max=1), _NO_CLASS


def _lost_classes(path: Path, voxels: np.ndarray, values: list[int], others: Sequence[int] | None) -> bool:
    """An edit with nothing but 1 has had the other classes erased or, if it still covers them, was made binary."""
    if values != [1] or _stated_labels(path):
        return values == [UNKNOWN_CLASS]
    return others is None or 2 * int(np.count_nonzero(voxels.flat[list(others)])) > len(others)


def _stated_labels(path: Path) -> dict[int, str]:
    """The names that ``write_mask`` put in a file. Empty for a mask from any other program."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, nibabel.filebasedimages.ImageFileError):
        if path.suffix.lower() == ".png":
            with Image.open(path) as picture:
                text = picture.info["Description"]
        else:
            text = nibabel.load(path).header.extensions[0].get_content()  # type: ignore[attr-defined]
        return {int(value): str(name) for value, name in json.loads(text)["labels"].items()}
    return {}


def _strange(path: Path, values: list[int], labels: Mapping[int, str]) -> InputError:
    shown = ", ".join(map(str, values[:8])) + (" and more" if values[8:] else "")
    return InputError(f"{path}: holds the values {shown}. Give a mask with no others than 0 and {_listed(labels)}.")


def _listed(labels: Mapping[int, str]) -> str:
    return ", ".join(f"{value} {name}" for value, name in labels.items())
