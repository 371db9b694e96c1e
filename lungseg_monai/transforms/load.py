"""The first step of every bundle: files become a scan and its masks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from monai.transforms import Transform

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import LUNG_LABELS, UNKNOWN_CLASS
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.classes import read_classes
from lungseg_monai.scans.masks import IGNORED, remap
from lungseg_monai.scans.read import read_scan


class LoadScand(Transform):
    """Puts the scan that ``image`` names (or is) under ``scan``, and reads ``lungs`` if that names a file.

    A case's own ``series``, ``window`` and ``rescale`` say how to read it.
    """

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case = dict(data)
        scan = case["image"]
        if not isinstance(scan, Scan):
            scan = read_scan(scan, **{key: case[key] for key in ("series", "window", "rescale") if case.get(key)})
        case["scan"] = scan
        if isinstance(case.get("lungs"), str):
            case["lungs"] = read_classes(case["lungs"], scan, LUNG_LABELS)
        return case


class LoadLabeld(Transform):
    """Reads ``label``, if the case has one, as an upright array.

    Args:
        labels: the classes' names, by the values 1, 2 and so on. Other values, but for ``UNKNOWN_CLASS`` and
            ``IGNORED``, are refused.
        label_map: values to replace first, but never a class by background. A case's own ``label_map`` adds to it.
    """

    def __init__(self, labels: Mapping[str, str], label_map: Mapping[str, int] | None = None) -> None:
        self.labels = {int(value): name for value, name in labels.items()}
        self.classes = classes = len(labels) + 1
        if list(self.labels) != list(range(1, classes)):
            raise InputError(f"labels: has the values {list(labels)}; number them from 1, and use `label_map`.")
        self.label_map = {old: new for old, new in (label_map or {}).items() if new or int(old) >= classes}

    def read(self, case: Mapping[str, Any]) -> np.ndarray:
        """The case's label after both maps, whatever values it then holds."""
        label = read_classes(case["label"], case["scan"], self.labels)
        return remap(label, {**self.label_map, **case.get("label_map", {})})

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case = dict(data)
        if "label" not in case:
            return case
        label = self.read(case)
        stray = np.setdiff1d(label[label >= self.classes], [IGNORED, UNKNOWN_CLASS])
        if stray.size:
            raise InputError(
                f"{case['label']}: holds the label values {stray.tolist()}, but the model has 0 to {self.classes - 1}; "
                "name them in `labels` or replace them through `label_map`."
            )
        return {**case, "label": label}
