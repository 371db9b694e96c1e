"""The first step of every bundle: files become a scan and its masks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from monai.transforms import Transform

from lungseg_monai.errors import InputError
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.scan import Scan

UNKNOWN_CLASS = 255
"""In a label: foreground, but of no stated class."""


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
            case["lungs"] = read_mask(case["lungs"], scan)
        return case


class LoadLabeld(Transform):
    """Reads ``label``, if the case has one, as an upright array.

    Args:
        classes: the number of classes, background included. Other values, but for ``UNKNOWN_CLASS``, are refused.
        label_map: values to replace first. A case's own ``label_map`` adds to it.
    """

    def __init__(self, classes: int, label_map: Mapping[str, int] | None = None) -> None:
        self.classes = classes
        self.label_map = dict(label_map or {})

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case = dict(data)
        if "label" not in case:
            return case
        table = np.arange(256, dtype=np.uint8)
        for old, new in {**self.label_map, **case.get("label_map", {})}.items():
            table[int(old)] = new
        label = table[read_mask(case["label"], case["scan"])]
        stray = np.unique(label[(label >= self.classes) & (label != UNKNOWN_CLASS)])
        if stray.size:
            raise InputError(
                f"{case['label']}: holds the label values {stray.tolist()}, but the model has 0 to {self.classes - 1}; "
                "name them in `labels` or replace them through `label_map`."
            )
        return {**case, "label": label}
