"""Refuses scans on which the models would give plausible but wrong figures."""

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import Scan

_LEAST_SHARE = 0.005  # of the slice that has most lung
_SOME_AIR_HU = -200
_LEAST_AERATED = 0.05  # of both lungs together. The sickest patient who is alive has more.


def seem_lungs(scan: Scan, lungs: np.ndarray) -> bool:
    """False for what is too small or too dense to be lungs, which would otherwise be reported as free of infection."""
    areas = [np.count_nonzero(plane) for plane in lungs]
    filled = np.flatnonzero(areas)
    sample = filled[:: max(len(filled) // 16, 1)]
    return bool(
        max(areas) >= _LEAST_SHARE * lungs[0].size
        and (scan.hu[sample][lungs[sample] > 0] < _SOME_AIR_HU).mean() >= _LEAST_AERATED
    )


def check_lungs(scan: Scan, lungs: np.ndarray) -> None:
    if not seem_lungs(scan, lungs):
        raise InputError(
            f"{scan.name}: no lungs were found; give a chest CT or, if this is one, "
            "say what its values are with --window or --rescale."
        )
