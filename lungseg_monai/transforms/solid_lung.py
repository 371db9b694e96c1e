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


class FillSolidLungd(CaseTransform):
    """Makes consolidation certain wherever ``lungs`` holds a large mass without air, such as a whole lobe.

    It changes probabilities in the ``frame``. It does nothing to a single slice, or for a model of other classes.

    Args:
        labels: the model's classes. The mass becomes ``consolidation``, or else ``infection``.
        least_ml: smaller masses are left to the network, as the hilum's vessels can look like one.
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
        solid = (scan.hu[coarse] > _SOLID_HU) & (case["lungs"][coarse] > 0)
        ml, size = (widths * steps).prod() / 1000, np.round(_THICKER_THAN_VESSELS_MM / (widths * steps)).astype(int) | 1
        thick = ndimage.uniform_filter(solid.astype(np.float32), size) > 0.8
        if not thick.any():
            return thick
        parts, _ = ndimage.label(ndimage.maximum_filter(thick, size) & solid)
        large = (np.bincount(parts.ravel()) * ml >= self.least_ml)[parts] & (parts > 0)
        return ndimage.binary_dilation(large, iterations=3, mask=case["lungs"][coarse] > 0)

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
