"""Refuses scans on which the models would give plausible but wrong figures."""

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import Scan

_LEAST_SHARE = 0.005  # of the slice that has most lung
_AIR_HU = -400
_LEAST_AERATED = 0.1  # even a white lung is more aerated than this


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
