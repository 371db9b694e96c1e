"""Refuses scans on which the models would give plausible but wrong figures."""

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import Scan

_LEAST_SHARE = 0.005  # of the slice that has most lung
_AIR_HU = -400
_LEAST_AERATED = 0.1  # even a white lung is more aerated than this
_FURTHEST_NEIGHBOUR_MM = 12
_MOST_CHANGE = 0.17  # of a slice, between air and tissue: 0.06 in scans at that spacing, 0.28 in mixed stacks


def seem_lungs(scan: Scan, lungs: np.ndarray) -> bool:
    """False for what is too small or too dense to be lungs, which would otherwise be reported as free of infection."""
    areas = [np.count_nonzero(plane) for plane in lungs]
    widest = int(np.argmax(areas))
    return bool(
        areas[widest] >= _LEAST_SHARE * lungs[widest].size
        and (scan.hu[widest][lungs[widest] > 0] < _AIR_HU).mean() >= _LEAST_AERATED
    )


def check_lungs(scan: Scan, lungs: np.ndarray) -> None:
    if not seem_lungs(scan, lungs):
        raise InputError(
            f"{scan.name}: no lungs were found; give a chest CT or, if this is one, "
            "say what its values are with --window or --rescale."
        )


def check_stack(scan: Scan) -> None:
    """Refuses unrelated slices in one file, which would be averaged with one another and given a volume."""
    if len(scan.hu) < 4 or (scan.grid.measured and np.median(scan.grid.widths(0)) > _FURTHEST_NEIGHBOUR_MM):
        return
    step = max(scan.hu.shape[1] // 32, 1)
    air = scan.hu[:, ::step, ::step] < _AIR_HU
    if np.median((air[1:] != air[:-1]).mean(axis=(1, 2))) > _MOST_CHANGE:
        raise InputError(
            f"{scan.name}: its slices do not continue one another, so it is not one scan; "
            "sort them by position or, if they are of several scans, save each as a file of its own."
        )
