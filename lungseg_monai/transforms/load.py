"""The first step of every bundle: files become a scan and its masks."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import LUNG_LABELS, UNKNOWN_CLASS
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.classes import read_classes
from lungseg_monai.scans.images import take_image
from lungseg_monai.scans.masks import IGNORED, remap
from lungseg_monai.scans.read import read_scan, scan_of
from lungseg_monai.scans.source import Source


class CaseTransform(MapTransform):
    """A step of a bundle's way from a scan to a mask. Its one key holds what it makes or changes.

    The steps also share ``scan``, the checked scan, and ``frame``, the part of it that the network sees.
    """

    def __init__(self, keys: KeysCollection) -> None:
        super().__init__(keys)
        if len(self.keys) > 1:
            raise ValueError(f"{type(self).__name__} takes one key, not {list(self.keys)}.")
        self.key = str(self.keys[0])


class LoadScand(CaseTransform):
    """Puts the case's scan under ``scan``, and reads ``lungs`` if that names a file.

    The key holds a path, a ``Scan``, or an image in memory such as a ``MetaTensor``. A case's own ``series``,
    ``window`` and ``rescale`` say how to read it.
    """

    def __init__(self, keys: KeysCollection = "image") -> None:
        super().__init__(keys)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case, scan = dict(data), data[self.key]
        values = {key: case[key] for key in ("window", "rescale") if case.get(key)}
        if isinstance(scan, str | os.PathLike | Source):
            scan = read_scan(scan, series=case.get("series") or None, **values)  # type: ignore[arg-type]
        elif not isinstance(scan, Scan):
            scan = scan_of(take_image(scan).volume, "image", **values)
        case["scan"] = scan
        if isinstance(case.get("lungs"), str):
            case["lungs"] = read_classes(case["lungs"], scan, LUNG_LABELS)
        return case


class LoadLabeld(CaseTransform):
    """Reads the label, if the case has one, as an upright array.

    Args:
        labels: the classes' names, by the values 1, 2 and so on. Other values, but for ``UNKNOWN_CLASS`` and
            ``IGNORED``, are refused.
        label_map: values to replace first, but never a class by background. A case's own ``label_map`` adds to it.
    """

    def __init__(
        self, keys: KeysCollection = "label", *, labels: Mapping[str, str], label_map: Mapping[str, int] | None = None
    ) -> None:
        super().__init__(keys)
        self.labels = {int(value): name for value, name in labels.items()}
        self.classes = classes = len(labels) + 1
        if list(self.labels) != list(range(1, classes)):
            raise InputError(f"labels: has the values {list(labels)}; number them from 1, and use `label_map`.")
        self.label_map = {old: new for old, new in (label_map or {}).items() if new or int(old) >= classes}

    def read(self, case: Mapping[str, Any]) -> np.ndarray:
        """The case's label after both maps, whatever values it then holds."""
        label = read_classes(case[self.key], case["scan"], self.labels)
        return remap(label, {**self.label_map, **case.get("label_map", {})})

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case = dict(data)
        if self.key not in case:
            return case
        label = self.read(case)
        stray = np.setdiff1d(label[label >= self.classes], [IGNORED, UNKNOWN_CLASS])
        if stray.size:
            raise InputError(
                f"{case[self.key]}: holds the label values {stray.tolist()}, but the model has 0 to "
                f"{self.classes - 1}; name them in `labels` or replace them through `label_map`."
            )
        return {**case, self.key: label}
