"""A region's density: its mean, its bands of aeration and its histogram."""

from typing import Any

import numpy as np

from lungseg_monai.core.scan import Scan

HU_RANGE = (-1024, 1023)
"""Padding below this and metal above it count as its ends."""

BANDS = {"under_950": HU_RANGE[0], "well_aerated": -950, "poorly_aerated": -500, "not_aerated": -100}
"""The lowest HU in each band."""

HISTOGRAM_FROM, HISTOGRAM_TO, HISTOGRAM_STEP = -1025, 200, 25

_HU = np.arange(HU_RANGE[0], HU_RANGE[1] + 1)


def has_true_hu(scan: Scan) -> bool:
    """A picture's greys are only taken to be a lung window."""
    return scan.kind != "picture" or "rescale" in scan.series


def density_figures(volumes: np.ndarray | None) -> dict[str, Any]:
    """From a region's volume at each HU, if that is known."""
    if volumes is None or not volumes.any():
        return {"mean_hu": None, "density_percent": None}
    return {
        "mean_hu": round(float(np.average(_HU, weights=volumes)), 1),
        "density_percent": dict(zip(BANDS, _shares(volumes, list(BANDS.values())), strict=True)),
    }


def histogram(volumes: np.ndarray) -> list[float] | None:
    """The percentage in each bin. The last also takes all that is denser."""
    return _shares(volumes, list(range(HISTOGRAM_FROM, HISTOGRAM_TO, HISTOGRAM_STEP))) if volumes.any() else None


def _shares(volumes: np.ndarray, starts: list[int]) -> list[float]:
    parts = np.add.reduceat(volumes, np.searchsorted(_HU, starts))
    return (100 * parts / parts.sum()).round(9).round(2).tolist()
