"""What a network that sees one slice at a time cannot know: whether a solid mass is lung, heart or liver."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from scipy import ndimage
from torch.nn import functional as F

from lungseg_monai.transforms.load import CaseTransform

_STEP_MM = 3
_SOLID_HU, _OPAQUE_HU = -250, -450
_THICKER_THAN_VESSELS_MM = 15
_LEAST_ENCLOSED_ML, _ENCLOSED = 5, 0.7  # the second is the share of a mass's surroundings that is lung


class FillSolidLungd(CaseTransform):
    """Makes consolidation certain wherever ``lungs`` holds a mass without air, such as a lobe or a tumour.

    It changes probabilities in the ``frame``. It does nothing to a single slice, or for a model of other classes.

    Args:
        labels: the model's classes. The mass becomes ``consolidation``, or else ``infection``.
        least_ml: a smaller mass counts only if lung lies around it, as a mask may take in some hilum or diaphragm.
    """

    def __init__(self, keys: KeysCollection = "pred", *, labels: Mapping[str, str], least_ml: float = 40) -> None:
        super().__init__(keys)
        values = {name: int(value) for value, name in labels.items()}
        self.value = values.get("consolidation", values.get("infection"))
        self.least_ml = least_ml

    def _masses(self, case: Mapping[str, Any]) -> np.ndarray:
        """A coarse mask of the frame's box."""
        scan, box = case["scan"], case["frame"].box
        widths = np.array([scan.grid.widths(axis)[box[axis]].mean() for axis in range(3)])
        steps = np.maximum(np.round(_STEP_MM / widths), 1).astype(int)
        coarse = tuple(slice(part.start + step // 2, part.stop, step) for part, step in zip(box, steps, strict=True))
        lungs = case["lungs"][coarse] > 0
        solid = (scan.hu[coarse] > _SOLID_HU) & lungs
        ml, size = (widths * steps).prod() / 1000, np.round(_THICKER_THAN_VESSELS_MM / (widths * steps)).astype(int) | 1
        thick = ndimage.uniform_filter(solid.astype(np.float32), size) > 0.8
        if not thick.any():
            return thick
        parts, _ = ndimage.label(ndimage.maximum_filter(thick, size) & solid)
        volumes = np.bincount(parts.ravel()) * ml
        kept = volumes >= self.least_ml
        for part in np.flatnonzero((volumes >= _LEAST_ENCLOSED_ML) & ~kept):
            mass = parts == part
            kept[part] = lungs[ndimage.binary_dilation(mass, iterations=2) & ~mass].mean() >= _ENCLOSED
        return ndimage.binary_dilation(kept[parts] & (parts > 0), iterations=3, mask=lungs)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        pred = data[self.key]
        if self.value is None or pred.shape[1] < 2 or not data["scan"].grid.measured or "lungs" not in data:
            return dict(data)
        if not (masses := self._masses(data)).any():
            return dict(data)
        near = F.interpolate(torch.from_numpy(masses).float()[None, None], pred.shape[1:], mode="trilinear")[0, 0] > 0.1
        opaque = data["frame"].sample(data["scan"].hu, limits=(_OPAQUE_HU - 100, _OPAQUE_HU + 100))
        missed = pred[0] * (near * opaque).to(pred.device)
        filled = pred.clone()
        filled[0] -= missed
        filled[self.value] += missed
        return {**data, self.key: filled}
