"""The figures of Inf-Net's benchmark (Fan et al., IEEE TMI 2020), which score a slice's probability map."""

import numpy as np
from py_sod_metrics import MAE, Emeasure, Smeasure


def stretch(probability: np.ndarray) -> np.ndarray:
    """A uint8 map as floats that span 0..1. A flat map keeps its level."""
    low, high = int(probability.min()), int(probability.max())
    return (probability - low) / (high - low) if high > low else probability / 255


def sweep(stretched: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Means over 256 thresholds of the figures for ``map >= threshold``. Each is 0 where there is no true positive."""
    levels = (stretched * 255 + 1e-6).astype(np.uint8)
    hits, false = (np.bincount(levels[part], minlength=256)[::-1].cumsum() for part in (truth, ~truth))
    true, background = hits[-1], false[-1]
    curves = {
        "sweep_dice": 2 * hits / np.maximum(hits + false + true, 1),
        "sweep_sensitivity": hits / max(true, 1),
        "sweep_specificity": 1 - false / max(background, 1),
    }
    return {name: float(np.mean(curve * (hits > 0))) for name, curve in curves.items()}


def structure(stretched: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The structure measure Sα, the mean enhanced-alignment measure Eφ and the mean absolute error."""
    alignment = Emeasure()
    alignment.step(stretched, truth, normalize=False)
    return {
        "s_alpha": float(Smeasure().cal_sm(stretched, truth)),
        "e_phi": float(alignment.get_results()["em"]["curve"].mean()),
        "mae": float(MAE().cal_mae(stretched, truth)),
    }
