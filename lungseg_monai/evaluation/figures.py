"""The figures that need a scan's geometry."""

import numpy as np
from scipy import ndimage

from lungseg_monai.core.grid import Grid


def surface_dice(mask: np.ndarray, truth: np.ndarray, grid: Grid, tolerance_mm: float) -> float:
    """The share of both surfaces' voxels within the tolerance of the other surface. The truth must not be empty."""
    import torch  # here, so that scoring slices does not wait for these imports
    from monai.metrics import compute_surface_dice

    if not mask.any():
        return 0.0
    box = ndimage.find_objects((mask | truth).view(np.uint8))[0]
    found, true = (torch.from_numpy(array[box].copy())[None, None] for array in (mask, truth))
    spacing = [float(grid.widths(axis).mean()) for axis in range(3)]
    return compute_surface_dice(found, true, [tolerance_mm], include_background=True, spacing=spacing).item()


def volumes(mask: np.ndarray, truth: np.ndarray, grid: Grid, lungs_ml: tuple[float, float] | None) -> dict[str, float]:
    """Both volumes and their difference; given the predicted and the true lungs' volumes, also in percent."""
    found, true = (float(grid.slice_ml(array).sum()) for array in (mask, truth))
    figures = {"predicted_ml": found, "label_ml": true, "volume_error_ml": abs(found - true)}
    if lungs_ml is not None and all(lungs_ml):
        found, true = 100 * found / lungs_ml[0], 100 * true / lungs_ml[1]
        figures |= {"predicted_percent": found, "label_percent": true, "percent_error": abs(found - true)}
    return figures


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
    from py_sod_metrics import MAE, Emeasure, Smeasure  # here, as it brings in OpenCV and scikit-learn

    alignment = Emeasure()
    alignment.step(stretched, truth, normalize=False)
    return {
        "s_alpha": float(Smeasure().cal_sm(stretched, truth)),
        "e_phi": float(alignment.get_results()["em"]["curve"].mean()),
        "mae": float(MAE().cal_mae(stretched, truth)),
    }
