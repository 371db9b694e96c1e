"""What inference hands to the reports. Every array is upright, with the shape of the scan."""

from dataclasses import dataclass, field

import numpy as np

from lungseg_monai.core.scan import Scan

LUNG_LABELS = {1: "right lung", 2: "left lung"}
INFECTION_LABELS = {1: "ground-glass", 2: "consolidation"}
UNKNOWN_CLASS = 255
"""In a label: foreground, but of no stated class."""


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A bundle's name and version, and the SHA-256 of its weights file."""

    name: str
    version: str
    sha256: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Segmentation:
    """
    Args:
        lungs: uint8, see ``LUNG_LABELS``.
        infection: uint8, zero outside the lungs.
        labels: the names of the values in ``infection``. A binary model has ``{1: "infection"}``.
        models: by role, ``lungs`` and ``infection``.
        probabilities: if asked for, a uint8 map (255 is certain) for each name in ``labels``.
        uncertainty: if asked for, a uint8 map: the entropy of infected or not, where 255 is one bit.
        ranges: with ``uncertainty``, the lowest and highest likely volume, in the units of ``Grid.slice_ml``, for
            ``infection`` and for each name in ``labels``.
    """

    scan: Scan
    lungs: np.ndarray
    infection: np.ndarray
    models: dict[str, ModelInfo]
    labels: dict[int, str] = field(default_factory=lambda: dict(INFECTION_LABELS))
    probabilities: dict[str, np.ndarray] | None = None
    uncertainty: np.ndarray | None = None
    ranges: dict[str, tuple[float, float]] | None = None
