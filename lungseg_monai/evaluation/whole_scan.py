"""The figures that need a scan's geometry."""

import numpy as np
from scipy import ndimage

from lungseg_monai.scans.grid import Grid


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
