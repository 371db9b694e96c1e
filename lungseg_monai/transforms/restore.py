"""A network's probabilities become a mask on the scan's own grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection

from lungseg_monai.transforms.load import CaseTransform


def decide(classes: np.ndarray, threshold: float) -> np.ndarray:
    """Labels from the foreground classes' probabilities: the likeliest, where together they pass the threshold."""
    labels = (classes.sum(axis=0) > threshold).view(np.uint8)
    best = classes[0]
    for value, probability in enumerate(classes[1:], 2):  # many times quicker than argmax on the first axis
        np.copyto(labels, value, where=(probability > best) & (labels > 0))
        best = np.maximum(best, probability)
    return labels


class RestoreMaskd(CaseTransform):
    """Turns ``pred``, probabilities in the ``frame``, into ``mask``: uint8 and upright.

    ``pred`` becomes a view of that mask as MONAI's tools expect it, channel first and in the file's order. The
    probabilities stay under ``softmax``.

    Args:
        inside: the key of an upright mask, outside which the result is background.
        slice_threshold: takes the place of ``threshold`` for a scan of one slice.
    """

    def __init__(
        self,
        keys: KeysCollection = "pred",
        inside: str | None = None,
        threshold: float = 0.5,
        slice_threshold: float | None = None,
    ) -> None:
        super().__init__(keys)
        self.inside, self.threshold, self.slice_threshold = inside, threshold, slice_threshold

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scan, probabilities = data["scan"], data[self.key].cpu()
        mask = np.zeros(scan.hu.shape, dtype=np.uint8)
        threshold = self.threshold if len(mask) > 1 or self.slice_threshold is None else self.slice_threshold
        for index, classes in data["frame"].restore(probabilities[1:], floor=threshold):
            mask[index] = decide(classes, threshold)
            if self.inside and self.inside in data:
                mask[index] *= data[self.inside][index] > 0
        return {**data, "softmax": probabilities, "mask": mask, self.key: scan.grid.to_stored(mask)[None]}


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
        smooth = torch.zeros_like(pred)
        for slab, row in enumerate(weights):
            for other in np.flatnonzero(row):
                smooth[:, slab].add_(pred[:, other], alpha=row[other] / row.sum())
        return {**data, self.key: smooth}
