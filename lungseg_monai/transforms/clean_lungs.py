"""What a network that sees one slice at a time cannot know: lungs are two large bodies."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from scipy import ndimage

_WHOLE_SLABS = 8  # in fewer, a lung near the diaphragm may truly be in pieces


def _minor_parts(mask: np.ndarray, share: float) -> np.ndarray:
    """The connected parts of a mask that are under ``share`` of its largest."""
    parts, count = ndimage.label(mask)
    sizes = np.bincount(parts[mask], minlength=count + 1)
    minor = sizes < share * sizes.max()
    minor[0] = False
    return minor[parts]


class CleanLungsd(Transform):
    """In ``pred``, probabilities (background, right, left), removes specks and mends islands of the wrong side."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        pred = data["pred"].cpu()
        _, right, left = planes = pred.numpy().copy()
        found, whole = right + left > 0.5, len(right) >= _WHOLE_SLABS
        specks = _minor_parts(found, 0.04 if whole else 0.01)
        planes[:, specks], found[specks] = [[1], [0], [0]], False
        if whole:
            is_right = right > left
            islands = _minor_parts(found & is_right, 0.1) | _minor_parts(found & ~is_right, 0.1)
            planes[1:, islands] = planes[:0:-1, islands]
        return {**data, "pred": torch.from_numpy(planes)}
