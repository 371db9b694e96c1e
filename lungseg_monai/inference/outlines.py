"""What a support's mask holds, checked. Free of torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.label_names import read_label_names
from lungseg_monai.scans.masks import read_mask

MOST_CLASSES = 16
NONE_NAME, NONE_VALUE = "none", 253
"""A mark on a slice with a segment of this name, or with this value, says that the slice holds nothing."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Outlines:
    """
    Args:
        name: what messages call the mask.
        planes: the outlined slices, by upright index. A slice with nothing on it counts as not outlined.
        empty: the slices that are marked as holding nothing.
        names: the classes' names by value, as far as the file gives them.
    """

    name: str
    planes: dict[int, np.ndarray]
    empty: frozenset[int]
    values: list[int]
    names: dict[int, str]


def read_outlines(mask: str | Path | np.ndarray, scan: Scan, names: Mapping[int, str] | None = None) -> Outlines:
    """``mask`` is a file, or an upright array with the scan's shape, whose values may be given ``names``."""
    if isinstance(mask, np.ndarray):
        name, labels, names = f"The mask of {scan.name}", _checked_array(mask, scan), dict(names or {})
    else:
        name, labels, names = str(mask), read_mask(mask, scan), read_label_names(mask)
    planes = {index: plane.copy() for index, plane in enumerate(labels) if plane.any()}
    marks = none_values(names)
    empty = frozenset(index for index, plane in planes.items() if np.isin(plane, marks).any())
    for index in sorted(empty):
        if not np.isin(planes.pop(index), [0, *marks]).all():
            raise InputError(
                f"{name}: slice {len(labels) - index} from the top is outlined, and also marked as holding none; "
                "remove one of the two."
            )
    if not planes:
        raise InputError(
            f"{name}: is empty, so it shows nothing to find; outline at least one slice and save it again."
        )
    values = sorted({int(value) for plane in planes.values() for value in np.unique(plane[plane > 0])})
    if len(values) > MOST_CLASSES:
        raise InputError(
            f"{name}: holds {len(values)} different values, and a support may have {MOST_CLASSES}; "
            "give a label map with one value a class, saved without smoothing."
        )
    if len(planes) > 3 and (plane := _drawn_across(list(planes.values()))):
        raise InputError(
            f"{name}: is outlined on {plane} slices, but the model sees axial ones; outline those instead."
        )
    return Outlines(name=name, planes=planes, empty=empty, values=values, names=names)


def none_values(names: Mapping[int, str]) -> list[int]:
    """The values that mark a slice as holding nothing."""
    named = [value for value, name in names.items() if name.strip().casefold() == NONE_NAME]
    return named if NONE_VALUE in names else [*named, NONE_VALUE]


def _checked_array(mask: np.ndarray, scan: Scan) -> np.ndarray:
    if mask.shape != scan.hu.shape:
        raise InputError(
            f"The mask of {scan.name}: is on another grid, of shape {mask.shape} against {scan.hu.shape}; "
            "give an upright array of the scan's shape."
        )
    if mask.dtype != np.uint8 and not np.array_equal(mask, mask.clip(0, 255).round()):
        raise InputError(f"The mask of {scan.name}: holds other values than the whole numbers 0 to 255; give labels.")
    return mask.astype(np.uint8, copy=False)


def _drawn_across(planes: list[np.ndarray]) -> str:
    """An outline that was drawn in another view cuts each axial slice in a line one voxel thick."""
    drawn = [plane > 0 for plane in planes]
    total = sum(map(np.count_nonzero, drawn))
    if sum(np.count_nonzero(plane[1:] & plane[:-1]) for plane in drawn) < 0.1 * total:
        return "coronal"
    return "sagittal" if sum(np.count_nonzero(plane[:, 1:] & plane[:, :-1]) for plane in drawn) < 0.1 * total else ""
