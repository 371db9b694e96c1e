"""How sure the model is: probability and entropy maps, and a range for each volume."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import entr

from lungseg_monai.core.grid import Grid
from lungseg_monai.core.result import LabelMap

# A range runs from the voxels that are at least this likely, to those that are at least 1 minus this likely.
_SURE_IN_A_SCAN = 0.8  # its slices' errors partly cancel
_SURE = 0.97  # for one slice, and for the classes, which no whole scan has labels for


def probability_maps(case: Mapping[str, Any], labels: Mapping[int, str]) -> dict[str, np.ndarray]:
    """Each class's probability on the scan's grid, upright, where 255 is certain. Outside the lungs it is zero."""
    maps = {name: np.zeros(case["mask"].shape, dtype=np.uint8) for name in labels.values()}
    for index, classes in case["frame"].restore(case["softmax"][1:]):
        for value, name in labels.items():
            maps[name][index] = np.rint(classes[value - 1] * 255) * (case["lungs"][index] > 0)
    return maps


def infection_probability(maps: Mapping[str, np.ndarray]) -> np.ndarray:
    """The sum of the classes' maps."""
    first, *others = maps.values()
    total = first.copy()
    for other in others:
        total += np.minimum(other, 255 - total)
    return total


def entropy_map(probability: np.ndarray) -> np.ndarray:
    """The entropy of a uint8 probability, where 255 is one bit."""
    levels = np.linspace(0, 1, 256)
    return np.rint((entr(levels) + entr(1 - levels)) / np.log(2) * 255).astype(np.uint8)[probability]


def with_uncertainty(found: LabelMap, name: str, maps: Mapping[str, np.ndarray], grid: Grid) -> LabelMap:
    """The map with its entropy, and a range for its whole volume, under ``name``, and for each class's."""
    whole = infection_probability(maps)
    low, high = _range(whole, found.voxels > 0, grid, _SURE_IN_A_SCAN if len(whole) > 1 else _SURE)
    classes = {label: _range(maps[label], found.voxels == value, grid, _SURE) for value, label in found.labels.items()}
    ranges = {label: (least, min(most, high)) for label, (least, most) in classes.items()}
    return replace(found, uncertainty=entropy_map(whole), ranges=ranges | {name: (low, high)})


def _range(probability: np.ndarray, found: np.ndarray, grid: Grid, level: float) -> tuple[float, float]:
    """It always holds the volume of ``found``, the mask that is reported."""
    sure, possible = probability >= 255 * level, probability >= 255 * (1 - level)
    return float(grid.slice_ml(found & sure).sum()), float(grid.slice_ml(found | possible).sum())
