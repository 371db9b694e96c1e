"""How sure the model is: probability and entropy maps, and a range for each volume."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import entr

RANGE_PROBABILITIES = (0.97, 0.03)
"""A volume's range runs from the voxels that are at least this likely to those that are at least that likely."""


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


def volume_range(case: Mapping[str, Any], probability: np.ndarray, found: np.ndarray) -> tuple[float, float]:
    """The range of one volume. It always holds the volume of ``found``, the mask that is reported."""
    sure, possible = (255 * level for level in RANGE_PROBABILITIES)
    slice_ml = case["scan"].grid.slice_ml
    return float(slice_ml(found & (probability >= sure)).sum()), float(
        slice_ml(found | (probability >= possible)).sum()
    )
