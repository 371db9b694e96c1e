"""What a network that sees one slice at a time cannot know: a lesion goes on into the next."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform


class SmoothSlabsd(Transform):
    """Blurs ``pred``, probabilities in the ``frame``, from head to foot, by a Gaussian of ``sigma_mm``.

    That weakens what shows in one thin slab alone, as where a slab grazes the diaphragm, a rib or a vessel.
    """

    def __init__(self, sigma_mm: float) -> None:
        self.sigma_mm = sigma_mm

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        frame, grid, pred = data["frame"], data["scan"].grid, data["pred"]
        if not (self.sigma_mm and grid.measured):
            return dict(data)
        centres = frame.weights @ grid.centres(0)[frame.box[0]]
        distances = abs(np.subtract.outer(centres, centres)) / self.sigma_mm
        weights = np.exp(-(distances**2) / 2) * (distances < 3)
        smooth = torch.zeros_like(pred)
        for slab, row in enumerate(weights):
            for other in np.flatnonzero(row):
                smooth[:, slab].add_(pred[:, other], alpha=row[other] / row.sum())
        return {**data, "pred": smooth}
