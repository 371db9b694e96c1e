"""One checked scan."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from lungseg_monai.core.grid import Grid

if TYPE_CHECKING:
    from pydicom import Dataset

LUNG_WINDOW = (-1250, 250)
"""The HU that black and white stand for in a picture, unless the user says otherwise, and in the networks' input."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Scan:
    """
    Args:
        name: what messages call the scan.
        hu: Hounsfield units as int16, upright (see :mod:`lungseg_monai.core.grid`) and C-contiguous.
        series: what the report says of the source, as JSON values. No patient details.
        headers: for DICOM, the source instances without their pixels, in the order of the stored slices.
        checked: whether it has been held against its own anatomy, which is done once, before any model sees it.
    """

    name: str
    kind: Literal["dicom", "volume", "picture"]
    hu: np.ndarray
    grid: Grid
    series: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    headers: tuple[Dataset, ...] = ()
    checked: bool = False

    def on(self, grid: Grid, *warnings: str) -> Scan:
        """The same file, seen through a grid with another ``pose`` or ``region``."""
        return replace(self, hu=grid.take(self.hu, self.grid), grid=grid, warnings=self.warnings + warnings)
