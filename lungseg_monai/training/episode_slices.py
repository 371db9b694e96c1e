"""The slices that episodes are made of: each with its label and its lungs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lungseg_monai.files import replacing
from lungseg_monai.inference.bundle import apply
from lungseg_monai.training.slices import SliceDataset


@dataclass(frozen=True, eq=False)
class Slice:
    """uint8 planes of one size. A label or lungs that are not known are zero."""

    image: np.ndarray
    label: np.ndarray
    lungs: np.ndarray
    patient: str


class EpisodeSlices(SliceDataset):
    """A ``SliceDataset`` that also keeps the lungs, and whatever label its transform predicts."""

    def _prepare(self, case: dict[str, Any], file: Path) -> None:
        prepared = apply(self.transform, case)
        image = (prepared["image"][0] * 255).round().to(torch.uint8)
        label = prepared["label"][0] if "label" in prepared else torch.zeros_like(image)
        lungs = prepared["frame"].sample_labels(prepared["lungs"]) if "lungs" in prepared else torch.zeros_like(image)
        with replacing(file) as partial, partial.open("wb") as stream:
            np.save(stream, torch.stack([image, label, lungs], dim=1).numpy())

    def read(self, index: int) -> Slice:
        case = int(np.searchsorted(self.starts, index, side="right")) - 1
        image, label, lungs = np.load(self.files[case], mmap_mode="r")[index - self.starts[case]].copy()
        return Slice(image, label, lungs, patient=str(self.data[case].get("patient", case)))
