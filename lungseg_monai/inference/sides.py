"""Which lung, and which lobe, a voxel belongs to, from where it lies. Arrays are upright: columns run to the left."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lungseg_monai.core.grid import Grid, bounding_box
from lungseg_monai.core.result import SIDE_OF_LOBE
from lungseg_monai.core.scan import Scan

_TISSUE_HU = -500
_IN_PLANE = ndimage.generate_binary_structure(2, 1)[None]
_THICKEST_JUNCTION_MM = 24
_STRAY_SHARE = 0.1  # of the smaller lung may lie past the neck, and the two still count as apart
_ACROSS_SHARE = 0.35  # a value with more than this on each side of the chest is not one lung
_PAINTED_ACROSS = 0.7  # of the way from its lung's centre to the other's: a piece that lies further is a stray stroke


def midline(scan: Scan) -> float:
    """The column through the middle of the body."""
    columns = np.count_nonzero(scan.hu[:: max(len(scan.hu) // 16, 1)] > _TISSUE_HU, axis=(0, 1))
    return float(np.average(np.arange(len(columns)), weights=columns + 1e-9))


def nearest(labels: np.ndarray, wanted: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """For each ``wanted`` voxel, all of which lack a label: the nearest label, and its distance in mm."""
    box = bounding_box((labels > 0) | wanted)
    labels, centres = labels[box], [grid.centres(axis)[box[axis]] for axis in range(3)]
    surface = (labels > 0) & ~ndimage.binary_erosion(labels > 0, border_value=1)
    known, asked = (
        np.column_stack([mm[at] for mm, at in zip(centres, np.nonzero(mask), strict=True)])
        for mask in (surface, wanted[box])
    )
    distances, indices = KDTree(known, balanced_tree=False, compact_nodes=False).query(asked)
    return labels[surface][indices], distances


def centres_of(labels: np.ndarray) -> dict[int, np.ndarray]:
    """The mean index of each label that is present."""
    centres = {}
    for value, box in enumerate(ndimage.find_objects(labels), 1):
        if box is not None:
            own = labels[box] == value
            in_row = own.sum(axis=2, dtype=np.int32)
            counts = in_row.sum(axis=1), in_row.sum(axis=0), own.sum(axis=(0, 1), dtype=np.int32)
            centres[value] = np.array(
                [np.average(np.r_[span], weights=at) for span, at in zip(box, counts, strict=True)]
            )
    return centres


def with_sides(lungs: np.ndarray, scan: Scan) -> np.ndarray | None:
    """A mask of one or two values as 1 for the right lung and 2 for the left. None if the sides cannot be told."""
    centres, found = centres_of(lungs), lungs > 0
    right, *others = sorted(centres, key=lambda value: centres[value][2])
    neck = _neck(found)
    if neck is None and not others:
        columns, middle = bounding_box(found)[2], midline(scan)
        if abs(centres[right][2] - middle) < 0.15 * (columns.stop - columns.start):
            return None
        return found * np.uint8(1 if centres[right][2] < middle else 2)
    if others:
        middle = midline(scan) if neck is None else neck
        sides = found + (lungs == others[0]).view(np.uint8)
        counts = [np.count_nonzero(sides == side, axis=(0, 1)) for side in (1, 2)]
        past = [at[np.arange(len(at)) > middle].sum() / at.sum() for at in counts]
        if past[0] < _ACROSS_SHARE < 1 - _ACROSS_SHARE < past[1]:
            return _mend_strokes(sides, centres[right][2], centres[others[0]][2])
        return with_sides(found.view(np.uint8), scan)
    assert neck is not None
    return _part(found, neck, scan.grid)


def _neck(lungs: np.ndarray) -> int | None:
    """The column that holds least lung between two lungs. None if there is only one."""
    areas = np.count_nonzero(lungs, axis=(0, 1))
    peaks = np.minimum(np.maximum.accumulate(areas), np.maximum.accumulate(areas[::-1])[::-1])
    depths = np.where(areas <= 0.6 * peaks, peaks - areas, 0)
    if depths.max() < 0.03 * areas.max():
        return None
    deepest = np.flatnonzero(depths == depths.max())
    return int(deepest[len(deepest) // 2])


def _part(lungs: np.ndarray, neck: int, grid: Grid) -> np.ndarray:
    """Lungs that touch are thinned until they come apart or, failing that, are cut at the neck."""
    box, sides = bounding_box(lungs), np.zeros(lungs.shape, np.uint8)
    core, cut = lungs[box], neck - box[2].start
    for _ in range(1 + int(_THICKEST_JUNCTION_MM / 2 / grid.widths(2).mean())):
        parts, count = ndimage.label(core)
        right, left = (np.bincount(half[half > 0], minlength=count + 1) for half in np.split(parts, [cut], axis=2))
        if not (right.any() and left.any()):
            break
        if np.minimum(right, left).sum() <= _STRAY_SHARE * min(right.sum(), left.sum()):
            sides[box] = np.where(right >= left, 1, 2).astype(np.uint8)[parts] * core
            if (rim := lungs & (sides == 0)).any():
                sides[rim] = nearest(sides, rim, grid)[0]
            return sides
        core = ndimage.binary_erosion(core, _IN_PLANE)
    return lungs * np.where(np.arange(lungs.shape[2]) < neck, 1, 2).astype(np.uint8)


def _mend_strokes(sides: np.ndarray, right: float, left: float) -> np.ndarray:
    """What was painted on one lung with the other's brush goes to the lung where it lies."""
    inside = sides[box := bounding_box(sides > 0)]
    towards_left = (np.r_[box[2]] - right) / (left - right)
    for side, across in ((1, towards_left), (2, 1 - towards_left)):
        own = inside == side
        if (across[own.any(axis=(0, 1))] > _PAINTED_ACROSS).any():
            parts, count = ndimage.label(own)
            sums = np.bincount(parts[own], np.broadcast_to(across - _PAINTED_ACROSS, own.shape)[own], count + 1)
            inside[(sums > 0)[parts]] = 3 - side
    return sides


def with_lobe_numbers(lobes: np.ndarray, scan: Scan, *, edited: bool = False) -> np.ndarray | None:
    """Lobes in our numbering. Five in any other are known by their places; None if they cannot be.

    Args:
        edited: the mask began as one of ours, so the order of the lobes within a lung is as the person meant it.
    """
    centres, middle = centres_of(lobes), midline(scan)
    height, depth, across = ({value: at[axis] for value, at in centres.items()} for axis in range(3))
    right = [value for value in centres if across[value] < middle]
    left = [value for value in centres if across[value] >= middle]

    def lies_lower(one: int, other: int) -> bool:
        return one in centres and other in centres and height[one] < height[other]

    swapped = any(lies_lower(*pair) for pair in ((1, 2), (1, 3), (4, 5))) or (lies_lower(2, 3) and depth[2] > depth[3])
    if {*right} <= {1, 2, 3} and {*left} <= {4, 5} and (edited or not swapped):
        return _on_their_sides(lobes, scan)
    if (len(right), len(left)) != (3, 2) or len(lobes) == 1:
        return None
    upper, *lower = sorted(right, key=lambda value: -height[value])
    table = np.zeros(256, np.uint8)
    table[[upper, *sorted(lower, key=lambda value: depth[value]), *sorted(left, key=lambda value: -height[value])]] = (
        range(1, 6)
    )
    return table[lobes]


def _on_their_sides(lobes: np.ndarray, scan: Scan) -> np.ndarray:
    """A stroke on one lung with the brush of the other's lobe joins the nearest lobe."""
    sides = SIDE_OF_LOBE[lobes]
    centres = centres_of(sides)
    if len(centres) < 2 or not (strays := _mend_strokes(sides.copy(), centres[1][2], centres[2][2]) != sides).any():
        return lobes
    lobes = lobes * ~strays
    lobes[strays] = nearest(lobes, strays, scan.grid)[0]
    return lobes
