"""The two sides of a comparison."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import Box, Grid
from lungseg_monai.core.result import LUNG_LABELS
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.classes import read_classes
from lungseg_monai.scans.masks import read_mask, remap

_MOST_VALUES = 32


@dataclass(frozen=True, kw_only=True, eq=False)
class Prediction:
    """
    Upright uint8 arrays.

    Args:
        probabilities: maps in which 255 is certain, by class name. Without them, the mask stands in.
        note: what the reader of the scores must know of this case.
    """

    mask: np.ndarray
    probabilities: Mapping[str, np.ndarray] | None = None
    lungs: np.ndarray | None = None
    note: str = ""

    def as_read(self, grid: Grid) -> Prediction:
        """A prediction for a checked scan with that grid, put back on the scan as its file gives it."""
        back = partial(grid.as_read().take, other=grid)
        maps = self.probabilities and {name: back(values) for name, values in self.probabilities.items()}
        lungs = None if self.lungs is None else back(self.lungs)
        return replace(self, mask=back(self.mask), probabilities=maps, lungs=lungs)


@dataclass(frozen=True, kw_only=True, eq=False)
class Truth:
    """
    Args:
        label: upright uint8, like ``lungs``.
        box: the part that is scored.
        seen: whether this is a test case whose patient also has cases to train or validate on.
    """

    name: str
    patient: str
    label: np.ndarray
    grid: Grid
    lungs: np.ndarray | None = None
    box: Box | None = None
    seen: bool = False


def read_truth(entry: Mapping[str, Any], scan: Scan, labels: Mapping[int, str]) -> Truth:
    """Read the masks of one of ``list_entries``. Its ``label_map``, such as ``{"1": 255}``, renumbers the label."""
    label = read_mask(entry["label"], scan) if entry.get("label_map") else read_classes(entry["label"], scan, labels)
    check_values(entry["label"], label, "Give a label map, with one value a class.")
    label = remap(label, entry.get("label_map") or {})
    if not label[entry.get("box", ...)].size:
        raise InputError(f"{entry['label']}: its box lies outside the image. Correct the table of patients.")
    return Truth(
        name=entry.get("name", scan.name),
        patient=str(entry["patient"]),
        label=label,
        grid=scan.grid,
        lungs=read_classes(entry["true_lungs"], scan, LUNG_LABELS) if "true_lungs" in entry else None,
        box=entry.get("box"),
        seen=entry.get("seen", False),
    )


def values_in(mask: np.ndarray) -> set[int]:
    """The values above 0 in an array of labels."""
    return {value for plane in mask for value in np.flatnonzero(np.bincount(plane[plane > 0])).tolist()}


def check_values(path: object, mask: np.ndarray, cure: str) -> None:
    if (count := len(values_in(mask))) > _MOST_VALUES:
        raise InputError(f"{path}: holds {count} different values, so it is not a mask. {cure}")
