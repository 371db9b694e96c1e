"""What a network cannot be relied on to know: lungs are two large bodies, and an effusion lies beside one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from scipy import ndimage

from lungseg_monai.transforms.frame import grown
from lungseg_monai.transforms.load import CaseTransform

_WHOLE_SLABS = 8  # in fewer, a lung near the diaphragm may truly be in pieces
_LEAST_LUNG = 0.01  # of both lungs. Less is a speck on the other lung.
_WIDE_CONTACT = 0.12  # of a part's surface. True lungs meet only along a narrow line in front of the heart.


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
    """In the probabilities of background, right and left lung, removes strays and mends islands of the wrong side."""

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


def _islands(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The parts of one lung that are smaller than the other, and lie against it as only a piece of it would."""
    parts, count = ndimage.label(own)
    masks = own, own & grown(~own), own & grown(other)
    size, surface, contact = (np.bincount(parts[mask], minlength=count + 1) for mask in masks)
    minor = size < 0.05 * size.max()
    return ((size < other.sum()) & (contact > np.where(minor, 0, _WIDE_CONTACT) * surface))[parts]


class CleanChestd(CaseTransform):
    """As :class:`CleanLungsd`, for a volume of cubic voxels whose fourth channel is effusion.

    A faint probability is kept only close to what was found, since :class:`RestoreChestd` may yet make lung of it.

    Args:
        least_effusion: a pool of fewer voxels is taken for lung or chest wall, whichever is likelier.
    """

    def __init__(self, keys: KeysCollection = "pred", least_effusion: int = 200) -> None:
        super().__init__(keys)
        self.least_effusion = least_effusion

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        outside, right, left, effusion = planes = data[self.key].cpu().numpy().copy()
        pools, _ = ndimage.label(effusion > 0.3)
        effusion *= grown((np.bincount(pools.ravel()) >= self.least_effusion)[pools] & (pools > 0))
        planes /= planes.sum(axis=0) + 1e-9
        found = outside < 0.5
        found &= ~_strays(found, right > left)
        planes[1:] *= grown(found, 3)
        outside[:] = 1 - planes[1:].sum(axis=0)
        for own, other in ((right, left), (left, right)):
            lungs = right + left > 0.5
            islands = grown(_islands(lungs & (own > other), lungs & (own <= other)), 3) & (own > other)
            own[islands], other[islands] = other[islands], own[islands]
            body = lungs & (own > other)
            elsewhere = own * ~grown(body & (body.sum() > _LEAST_LUNG * lungs.sum()), 3)
            own -= elsewhere
            other += elsewhere
        return {**data, self.key: torch.from_numpy(planes)}
