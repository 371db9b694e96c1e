"""What a volume file holds, before anyone has said whether it is a scan or a mask."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import Grid
from lungseg_monai.scans.files import File
from lungseg_monai.scans.limits import check_size

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""DICOM and MetaImage count towards the patient's left and back, NIfTI towards the right and front."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Volume:
    """
    Args:
        stored: the file's numbers, in stored order.
        scaling: the slope and intercept that the file says to apply to them.
        cropped: whether its kind of file may leave out the empty margins of the grid that it was drawn on.
    """

    stored: np.ndarray
    grid: Grid
    format: str
    scaling: tuple[float, float] = (1.0, 0.0)
    warnings: tuple[str, ...] = ()
    cropped: bool = False


def lps_volume(stored: np.ndarray, affine: np.ndarray, *, format: str, measured: bool, cropped: bool = False) -> Volume:
    """A volume whose affine gives LPS millimetres."""
    grid = Grid(shape=stored.shape, affine=LPS_TO_RAS @ affine, measured=measured)
    return Volume(stored=stored, grid=grid, format=format, warnings=identity_warnings(affine), cropped=cropped)


def check_data_file(header: File, data: File) -> None:
    if not data.exists():
        raise InputError(f"{header}: its voxels are in {data.name}, which is missing. Copy that file too.")


def check_one_value(name: object, values: int) -> None:
    if values > 1:
        raise InputError(f"{name}: holds {values} values a voxel. Save each phase or channel as a file of its own.")


def spatial_shape(name: object, shape: Sequence[int]) -> tuple[int, int, int]:
    """A header's shape as three axes. Further axes must have length one."""
    check_size(name, shape)
    if len(shape) < 2 or any(size > 1 for size in shape[3:]):
        raise InputError(
            f"{name}: its shape is {' x '.join(map(str, shape))}, which is not one 3D scan. "
            "Save each phase or channel as a file of its own."
        )
    return int(shape[0]), int(shape[1]), int(shape[2]) if len(shape) > 2 else 1


def check_affine(name: object, affine: np.ndarray) -> None:
    """Refuse an affine that cannot be a scan's: flat, not finite, or with voxels of an absurd size."""
    steps = np.linalg.norm(affine[:3, :3], axis=0)
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3])) <= 0.1 * steps.prod():
        raise InputError(
            f"{name}: its header gives no usable spacing or orientation. Export it again from the original scan."
        )
    if steps.min() < 0.01 or steps.max() > 100:
        raise InputError(
            f"{name}: its header gives voxels of {' x '.join(f'{step:.4g}' for step in steps)} mm, which no chest CT "
            "has. Correct the header's spacing or units."
        )


def identity_warnings(affine: np.ndarray) -> tuple[str, ...]:
    warning = (
        "The file's affine is the identity, which programs write when they have lost the geometry. "
        "If so, the millilitres and the sides are wrong."
    )
    return (warning,) if np.array_equal(affine, np.eye(4)) else ()
