"""A teacher's labels for an unlabelled case."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.transforms import Transform

from lungseg_monai.inference.bundle import open_bundle


class PredictLabeld(Transform):
    """Gives a case its ``lungs``, even if it is ``cropped``, and the ``label`` that a bundle predicts."""

    def __init__(self, bundle: str, lungs_bundle: str = "lungs", device: torch.device | str | None = None) -> None:
        self.bundle, self.lungs_bundle, self.device = bundle, lungs_bundle, device

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case = {**data, "image": data["scan"]}
        if "lungs" not in case:
            case["lungs"] = open_bundle(self.lungs_bundle, self.device).run(case)["mask"]
        return {**case, "label": open_bundle(self.bundle, self.device).run(case)["mask"]}
