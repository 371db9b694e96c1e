"""The figures that need a scan's geometry."""

from itertools import product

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


def _counts(stretched: np.ndarray, truth: np.ndarray) -> list[np.ndarray]:
    """The true and the false positives at each of 256 thresholds, from the highest down."""
    levels = (stretched * 255 + 1e-6).astype(np.uint8)
    return [np.bincount(levels[part], minlength=256)[::-1].cumsum() for part in (truth, ~truth)]


def sweep(stretched: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Means over 256 thresholds of the figures for ``map >= threshold``. Each is 0 where there is no true positive."""
    hits, false = _counts(stretched, truth)
    true, background = hits[-1], false[-1]
    curves = {
        "sweep_dice": 2 * hits / np.maximum(hits + false + true, 1),
        "sweep_sensitivity": hits / max(true, 1),
        "sweep_specificity": 1 - false / max(background, 1),
    }
    return {name: float(np.mean(curve * (hits > 0))) for name, curve in curves.items()}


def structure(stretched: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The structure measure Sα, the mean enhanced-alignment measure Eφ and the mean absolute error.

    ``pysodmetrics`` has them too, but needs a scikit-image that cannot be installed on our Python.
    """
    error = float(np.abs(stretched - truth).mean())
    if truth.all() or not truth.any():
        likeness = 1 - error
    else:
        likeness = max((_by_object(stretched, truth) + _by_quarter(stretched, truth)) / 2, 0)
    return {"s_alpha": float(likeness), "e_phi": _alignment(stretched, truth), "mae": error}


def _by_object(stretched: np.ndarray, truth: np.ndarray) -> float:
    """How high and even the map is in the foreground, and how low and even elsewhere (Fan 2017)."""
    parts = stretched[truth], 1 - stretched[~truth]
    return sum(at.size * 2 * at.mean() / (at.mean() ** 2 + 1 + at.std(ddof=at.size > 1)) for at in parts) / truth.size


def _by_quarter(stretched: np.ndarray, truth: np.ndarray) -> float:
    """The structural similarity of the four parts that meet at the foreground's centre, by their areas (Fan 2017)."""
    halves = [(slice(at), slice(at, None)) for at in np.argwhere(truth).mean(axis=0).round().astype(int) + 1]
    total = 0.0
    for box in product(*halves):
        if (found := stretched[box]).size:
            true = truth[box]
            shared = 4 * found.mean() * true.mean() * ((found - found.mean()) * (true - true.mean())).mean()
            own = (found.mean() ** 2 + true.mean() ** 2) * (found.var() + true.var())
            total += found.size * (shared / own if own else 1)
    return total / truth.size


def _alignment(stretched: np.ndarray, truth: np.ndarray) -> float:
    """How well mask and truth agree once each has lost its mean, over 256 thresholds (Fan 2018)."""
    hits, false = _counts(stretched, truth)
    counts = np.array([[false[-1] - false, hits[-1] - hits], [false, hits]])  # by mask, truth and threshold
    if truth.all() or not truth.any():
        scores = np.eye(2)[..., None]
    else:
        found, true = np.arange(2)[:, None, None] - (hits + false) / truth.size, np.arange(2)[:, None] - truth.mean()
        scores = (2 * found * true / (found**2 + true**2) + 1) ** 2 / 4
    return float((counts * scores).sum() / 256 / max(truth.size - 1, 1))
