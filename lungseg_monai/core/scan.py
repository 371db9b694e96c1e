"""One checked scan."""

from dataclasses import dataclass, field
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
    """

    name: str
    kind: Literal["dicom", "volume", "picture"]
    hu: np.ndarray
    grid: Grid
    series: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    headers: tuple["Dataset", ...] = ()
