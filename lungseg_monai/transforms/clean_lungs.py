"""What a network that sees one slice at a time cannot know: lungs are two large bodies."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from scipy import ndimage

from lungseg_monai.transforms.load import CaseTransform

_WHOLE_SLABS = 8  # in fewer, a lung near the diaphragm may truly be in pieces


def _minor_parts(mask: np.ndarray, share: float) -> np.ndarray:
    """The connected parts of a mask that are under ``share`` of its largest."""
    parts, count = ndimage.label(mask)
    sizes = np.bincount(parts[mask], minlength=count + 1)
    minor = sizes < share * sizes.max()
    minor[0] = False
    return minor[parts]


def _strays(found: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """The connected parts that hold no large share of either lung, such as bowel gas."""
    parts, count = ndimage.label(found)
    sides = np.array([np.bincount(parts[found & side], minlength=count + 1) for side in (is_right, ~is_right)])
    kept = (sides > np.maximum(0.25 * sides.max(axis=1, keepdims=True), 0.02 * sides.max())).any(axis=0)
    return found & ~kept[parts]


class CleanLungsd(CaseTransform):
    """In ``pred``, probabilities (background, right, left), removes strays and mends islands of the wrong side."""

    def __init__(self, keys: KeysCollection = "pred") -> None:
        super().__init__(keys)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        _, right, left = planes = data[self.key].cpu().numpy().copy()
        found, is_right, whole = right + left > 0.5, right > left, len(right) >= _WHOLE_SLABS
        strays = _strays(found, is_right) if whole else _minor_parts(found, 0.01)
        planes[:, strays], found[strays] = [[1], [0], [0]], False
        if whole:
            islands = _minor_parts(found & is_right, 0.1) | _minor_parts(found & ~is_right, 0.1)
            planes[1:, islands] = planes[:0:-1, islands]
        return {**data, self.key: torch.from_numpy(planes)}
