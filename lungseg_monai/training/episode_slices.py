"""The slices that episodes are made of: each with its label and its lungs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lungseg_monai.bundle.loaded import apply
from lungseg_monai.scans.masks import IGNORED
from lungseg_monai.training.slices import SliceDataset


@dataclass(frozen=True, eq=False)
class Slice:
    """uint8 planes of one size. A label or lungs that are not known are zero."""

    image: np.ndarray
    label: np.ndarray
    lungs: np.ndarray
    patient: str


class EpisodeSlices(SliceDataset):
    """A ``SliceDataset`` that also keeps the lungs, and whatever label its transform predicts.

    Any slice may become a support, whose mask must be complete, so those with ``IGNORED`` pixels are left out.
    """

    def _prepare(self, case: dict[str, Any], file: Path) -> None:
        prepared = apply(self.transform, case)
        image = (prepared["image"][0] * 255).round().to(torch.uint8)
        label = prepared["label"][0] if "label" in prepared else torch.zeros_like(image)
        lungs = prepared["frame"].sample_labels(prepared["lungs"]) if "lungs" in prepared else torch.zeros_like(image)
        self._save(case, torch.stack([image, label, lungs], dim=1)[(label != IGNORED).flatten(1).all(1)], file)

    def read(self, index: int) -> Slice:
        case, (image, label, lungs) = self._planes(index)
        return Slice(image, label, lungs, patient=str(self.data[case].get("patient", case)))
