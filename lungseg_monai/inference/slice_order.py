"""Refuses a stack whose slices are not one pass through one body."""

import numpy as np
from scipy import ndimage

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import Scan

_SIDE, _POOL = 32, 4
_FURTHEST_NEIGHBOUR_MM = 12
# Distances between slices, where 1 is as far as the fullest slice is from an empty one.
_UNRELATED = 0.42
_LEAP = 0.4
_JUMP = 0.17


def _thumbnails(hu: np.ndarray) -> np.ndarray:
    """Each slice that is not blank as a small map of tissue, from 0 for air to 1."""
    rows, columns = (np.linspace(0, size - 1, _SIDE * _POOL).round().astype(int) for size in hu.shape[1:])
    tissue = (np.clip(plane[np.ix_(rows, columns)], -1000, -100) / np.float32(900) + 10 / 9 for plane in hu)
    small = np.stack([plane.reshape(_SIDE, _POOL, _SIDE, _POOL).mean(axis=(1, 3)) for plane in tissue])
    amounts = small.sum(axis=(1, 2))
    return small[amounts > max(0.05 * amounts.max(), 1)]


def _distances(thumbnails: np.ndarray) -> np.ndarray:
    rows = thumbnails.reshape(len(thumbnails), -1).astype(float)
    squares = (rows**2).sum(axis=1)
    return np.sqrt((np.add.outer(squares, squares) - 2 * rows @ rows.T).clip(0) / squares.max())


def _jumps(distances: np.ndarray) -> int:
    """The steps that are far larger than their neighbours: great ones, or ones that two other slices would bridge."""
    steps = distances.diagonal(1)
    usual = ndimage.percentile_filter(steps, 60, size=9, mode="mirror")
    return sum(
        steps[at] > _LEAP or distances[: at + 1, at + 1 :].min() < steps[at] / 2.5
        for at in np.flatnonzero(steps > np.maximum(3 * usual, _JUMP))
    )


def _is_shuffled(distances: np.ndarray) -> bool:
    """Whether most slices are much more like some other slice than like those next to them."""
    steps = distances.diagonal(1)
    nearest = (distances + np.eye(len(distances))).min(axis=1)[1:-1]
    return np.mean(np.minimum(steps[1:], steps[:-1]) > 1.5 * nearest + 0.02) > 0.5


def _is_paired(distances: np.ndarray) -> bool:
    """Whether the slices come in pairs of near twins. Exact twins may be one scan, resampled."""
    steps = distances.diagonal(1)
    within, between = sorted(np.median(steps[first::2]) for first in (0, 1))
    return bool(len(steps) > 16 and np.mean(steps < 1e-4) < 0.2 and within < between / 2)


def _repeats(thumbnails: np.ndarray, distances: np.ndarray) -> bool:
    """Whether the slice with most lung comes again, after slices with hardly any."""
    tissue = thumbnails > 0.55
    air = np.array([np.count_nonzero(ndimage.binary_fill_holes(plane) & ~plane) for plane in tissue])
    widest = int(air.argmax())
    for way in (1, -1):
        away, left = distances[widest, widest::way], air[widest::way]
        parted = np.minimum.accumulate(left) < 0.3 * air[widest]
        if (parted & (left > 0.5 * air[widest]) & (away < 0.55 * np.maximum.accumulate(away))).any():
            return air[widest] > 0.1 * tissue[widest].sum()
    return False


def check_order(scan: Scan) -> None:
    """``scan`` is upright. A stack of coronal or sagittal slices is also checked along its own axis."""
    thumbnails = _thumbnails(scan.hu)
    if len(thumbnails) < 4:
        return
    distances = _distances(thumbnails)
    near = not scan.grid.measured or np.median(scan.grid.widths(0)) <= _FURTHEST_NEIGHBOUR_MM
    if near and np.median(distances.diagonal(1)) > _UNRELATED:
        raise InputError(
            f"{scan.name}: its slices do not continue one another, so it is not one scan; "
            "sort them by position or, if they are of several scans, save each as a file of its own."
        )
    jumps, shuffled = _jumps(distances), _is_shuffled(distances)
    alternate = shuffled and np.median(distances.diagonal(2)) < np.median(distances.diagonal(1)) / 1.5
    smooth = jumps < 3 and np.median(distances.diagonal(1)) < np.median(distances) / 2
    if alternate or _is_paired(distances) or (smooth and _repeats(thumbnails, distances)):
        raise InputError(
            f"{scan.name}: it passes through the lungs twice, as when two phases are in one file or the slices are out "
            "of order; save each phase as a file of its own, with its slices sorted by position."
        )
    if jumps or shuffled or _jumps_across(scan) > 3:
        raise InputError(
            f"{scan.name}: its slices are out of order, as when file names are sorted as text (1, 10, 11, 2); "
            "sort them by position, or give the DICOM files."
        )


def _jumps_across(scan: Scan) -> int:
    if scan.grid.stored_pose[2] in "SI":
        return 0
    thumbnails = _thumbnails(np.moveaxis(scan.grid.to_stored(scan.hu), 2, 0))
    return _jumps(_distances(thumbnails)) if len(thumbnails) > 4 else 0
