"""A network's probabilities become a mask on the scan's own grid."""

import math
import mmap
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.utils import convert_to_tensor

from lungseg_monai.core.scan import LUNG_WINDOW
from lungseg_monai.transforms.frame import Index
from lungseg_monai.transforms.load import CaseTransform
from lungseg_monai.transforms.painting import blurred
from lungseg_monai.transforms.threads import for_each

_AIR = 850  # HU between aerated lung and the chest wall
_AERATED_HU, _FREE_AIR_HU = -500, -850
_FAINT = 0.06  # the least probability at which an aerated voxel is still lung
_MARGIN = 0.2  # by which lung must lead: the network's outlines are a little generous


def decide(classes: np.ndarray, threshold: float, independent: bool = False) -> np.ndarray:
    """Labels from the foreground classes' probabilities: the likeliest, where together they pass the threshold.

    Of ``independent`` classes, as sigmoids give them, the likeliest must pass it alone.
    """
    labels = ((classes.max(axis=0) if independent else classes.sum(axis=0)) > threshold).view(np.uint8)
    best = classes[0]
    for value, probability in enumerate(classes[1:], 2):  # many times quicker than argmax on the first axis
        np.maximum(labels, ((probability > best) & (labels > 0)) * np.uint8(value), out=labels)
        best = np.maximum(best, probability)
    return labels


def _blank_mask(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros in uint8, of which only the rows that are written take memory. NumPy's own take it 2 MB at a time."""
    return np.frombuffer(mmap.mmap(-1, math.prod(shape), access=mmap.ACCESS_COPY), np.uint8).reshape(shape)


class _Restored(CaseTransform):
    """Turns probabilities in the ``frame`` into ``mask``: uint8 and upright.

    The key then holds a view of that mask as MONAI's tools expect it, channel first and in the file's order. The
    probabilities stay under ``softmax``.
    """

    def __init__(self, keys: KeysCollection = "pred") -> None:
        super().__init__(keys)

    @abstractmethod
    def fill(self, mask: np.ndarray, probabilities: torch.Tensor, case: Mapping[str, Any]) -> None: ...

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scan, probabilities = data["scan"], convert_to_tensor(data[self.key]).cpu()
        mask = _blank_mask(scan.hu.shape)
        self.fill(mask, probabilities, data)
        return {**data, "softmax": probabilities, "mask": mask, self.key: scan.grid.to_stored(mask)[None]}


class RestoreMaskd(_Restored):
    """Gives each voxel its likeliest class, where the classes together pass the threshold.

    Args:
        inside: the key of an upright mask, outside which the result is background.
        slice_threshold: takes the place of ``threshold`` for a scan of one slice.
        independent: the classes come from sigmoids, not from one softmax, so the likeliest must pass it alone.
    """

    def __init__(
        self,
        keys: KeysCollection = "pred",
        inside: str | None = None,
        threshold: float = 0.5,
        slice_threshold: float | None = None,
        independent: bool = False,
    ) -> None:
        super().__init__(keys)
        self.inside, self.threshold, self.slice_threshold = inside, threshold, slice_threshold
        self.independent = independent

    def fill(self, mask: np.ndarray, probabilities: torch.Tensor, case: Mapping[str, Any]) -> None:
        threshold = self.threshold if len(mask) > 1 or self.slice_threshold is None else self.slice_threshold

        def take(index: Index, classes: np.ndarray) -> None:
            mask[index] = decide(classes, threshold, self.independent)
            if self.inside and self.inside in case:
                mask[index] *= case[self.inside][index] > 0

        where = np.stack([slab.sum(axis=0) >= threshold for slab in probabilities[1:].numpy().swapaxes(0, 1)])
        case["frame"].restore_into(take, probabilities[1:], where=where)


class RestoreChestd(_Restored):
    """Gives the right lung, the left lung and effusion, with the lungs' edges as sharp as the scan shows them.

    The network's voxels are coarse, so at a lung's edge its probability is the share of the voxel that is lung. There,
    each of the scan's own voxels counts as more lung by as much as it holds more air than the coarse voxel did. In
    solid lung the two are alike, and the edge stays where the network put it. Aerated slivers, as in the recesses,
    count as lung on a faint probability, but not the free air of a trachea or a pneumothorax.
    """

    def __init__(self, keys: KeysCollection = "pred", image_key: str = "image") -> None:
        super().__init__(keys)
        self.image_key = image_key

    def fill(self, mask: np.ndarray, probabilities: torch.Tensor, case: Mapping[str, Any]) -> None:
        outside, right, left, effusion = probabilities
        low, high = LUNG_WINDOW
        coarse_hu, lungs = case[self.image_key][0].cpu() * (high - low) + low, right + left
        gain = (torch.minimum(lungs / 0.1, (1 - lungs) / 0.3)).clamp(0, 1) / _AIR
        lead = lungs - torch.maximum(outside, effusion) - _MARGIN + 2 * gain * coarse_hu
        maps = [lead, 2 * gain, lungs * (coarse_hu > _FREE_AIR_HU), left - right]
        maps += [effusion - outside] if effusion.any() else []

        def take(index: Index, planes: np.ndarray) -> None:
            hu, (ahead, slope, edge, leftward, *fluid) = case["scan"].hu[index].clip(low, high), planes
            lung = (slope * hu < ahead) | ((hu < _AERATED_HU) & (edge > _FAINT))
            np.add(lung.view(np.uint8), (lung & (leftward > 0)).view(np.uint8), out=mask[index])
            if fluid:
                mask[index][(fluid[0] > 0) & ~lung] = 3

        case["frame"].restore_into(take, torch.stack(maps), where=outside < 1 - _FAINT)


class RestoreLobesd(_Restored):
    """Gives every voxel of ``lungs`` the likeliest lobe of its own side."""

    def fill(self, mask: np.ndarray, probabilities: torch.Tensor, case: Mapping[str, Any]) -> None:
        _, upper, middle, lower, left_upper, left_lower = probabilities
        pairs, leads = [(middle, upper), (lower, upper), (left_lower, left_upper)], torch.empty(3, *upper.shape)
        for_each(lambda at: leads[at].copy_(blurred(blurred(torch.sub(*pairs[at])))), range(3))
        leads[1] -= leads[0].clamp(min=0)  # The lower lobe must lead both the others.

        def take(index: Index, planes: np.ndarray) -> None:
            in_middle, in_lower, in_left_lower = (planes > 0).view(np.uint8)
            right, left = (case["lungs"][index] == side for side in (1, 2))
            mask[index] = right * (1 + np.maximum(in_middle, 2 * in_lower)) + left * (4 + in_left_lower)

        case["frame"].restore_into(take, leads)


class SmoothSlabsd(CaseTransform):
    """Blurs ``pred``, probabilities in the ``frame``, from head to foot, by a Gaussian of ``sigma_mm``.

    That weakens what shows in one thin slab alone, as where a slab grazes the diaphragm, a rib or a vessel.
    """

    def __init__(self, keys: KeysCollection = "pred", *, sigma_mm: float) -> None:
        super().__init__(keys)
        self.sigma_mm = sigma_mm

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        frame, grid, pred = data["frame"], data["scan"].grid, data[self.key]
        if not (self.sigma_mm and grid.measured):
            return dict(data)
        centres = frame.weights @ grid.centres(0)[frame.box[0]]
        distances = abs(np.subtract.outer(centres, centres)) / self.sigma_mm
        weights = np.exp(-(distances**2) / 2) * (distances < 3)
        shares = torch.from_numpy(weights / weights.sum(axis=1, keepdims=True)).float()
        planes = convert_to_tensor(pred).cpu().float().flatten(2)
        smooth = torch.from_numpy(np.empty(pred.shape, np.float32))

        def one(slab: int) -> None:
            first, last = np.flatnonzero(weights[slab])[[0, -1]]
            for given, result in zip(planes, smooth.flatten(2), strict=True):
                torch.mv(given[first : last + 1].T, shares[slab, first : last + 1], out=result[slab])

        for_each(one, range(len(weights)))
        return {**data, self.key: smooth}
