"""What inference hands to the reports: a scan and its named label maps. Every array is upright, in the scan's shape."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from lungseg_monai.core.scan import Scan

LUNG_LABELS = {1: "right lung", 2: "left lung"}
LOBE_LABELS = {
    1: "right upper lobe",
    2: "right middle lobe",
    3: "right lower lobe",
    4: "left upper lobe",
    5: "left lower lobe",
}
EFFUSION_LABELS = {1: "effusion"}
INFECTION_LABELS = {1: "ground-glass", 2: "consolidation"}

SIDE_OF_LOBE = np.array([0, 1, 1, 1, 2, 2], np.uint8)
"""Indexed by a map of lobes, it gives the map of lungs."""

UNKNOWN_CLASS = 255
"""In a label: foreground, but of no stated class."""


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A bundle's name and version, and the SHA-256 of its weights file."""

    name: str
    version: str
    sha256: str


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelMap:
    """
    Args:
        voxels: uint8, where 0 is background.
        labels: the names of the other values. A binary infection model has ``{1: "infection"}``.
        origin: a model made it, a user gave it as a file, or a user edited what a model had made.
        model: the model that made it, if one did.
        probabilities: if asked for, a uint8 map (255 is certain) for each name in ``labels``.
        uncertainty: if asked for, a uint8 map: the entropy of foreground or not, where 255 is one bit.
        ranges: with ``uncertainty``, the lowest and highest likely volume, in the units of ``Grid.slice_ml``, under
            the map's own name and under each name in ``labels``.
        facts: what else ``report.json`` should say of how it was made, as JSON values.
    """

    voxels: np.ndarray
    labels: dict[int, str]
    origin: Literal["model", "file", "edit"] = "model"
    model: ModelInfo | None = None
    probabilities: dict[str, np.ndarray] | None = None
    uncertainty: np.ndarray | None = None
    ranges: dict[str, tuple[float, float]] | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """
    Args:
        scan: its ``warnings`` are those of the whole result.
        maps: by name. The shipped stages give ``lungs``, ``lobes``, ``effusion`` and ``infection``, or few-shot's
            ``mask``. A single slice or a thin stack has no lobes and no effusion.
    """

    scan: Scan
    maps: Mapping[str, LabelMap] = field(default_factory=dict)

    def with_maps(self, **maps: LabelMap) -> Result:
        return replace(self, maps={**self.maps, **maps})

    def with_warnings(self, *warnings: str) -> Result:
        return replace(self, scan=replace(self.scan, warnings=tuple(dict.fromkeys(self.scan.warnings + warnings))))

    @property
    def lungs(self) -> np.ndarray:
        return self.maps["lungs"].voxels

    @property
    def infection(self) -> np.ndarray:
        """Zero outside the lungs."""
        return self.maps["infection"].voxels

    @property
    def findings(self) -> LabelMap:
        """The map that the run was for: the infection, or whatever a few-shot model was shown."""
        return self.maps["infection" if "infection" in self.maps else "mask"]

    @property
    def models(self) -> dict[str, ModelInfo]:
        """The model behind each map that has one."""
        return {name: found.model for name, found in self.maps.items() if found.model is not None}
