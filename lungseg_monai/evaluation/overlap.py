"""Dice and its kin, for a final mask."""

import numpy as np


def overlap(mask: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """
    Figures for two boolean arrays. Dice, sensitivity and precision are given only if the truth holds something, and
    are 0 if the mask then holds nothing.
    """
    hits, found, true = (int(np.count_nonzero(array)) for array in (mask & truth, mask, truth))
    figures: dict[str, float] = {}
    if true:
        figures |= {"dice": 2 * hits / (found + true), "sensitivity": hits / true, "precision": hits / max(found, 1)}
    if true < truth.size:
        figures["specificity"] = 1 - (found - hits) / (truth.size - true)
    return figures
