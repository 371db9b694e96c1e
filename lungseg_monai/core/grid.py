"""Where a scan's voxels lie in the patient.

Arrays come in two orders. *Stored* is the file's own, indexed as NIfTI does (for DICOM and pictures: column, row,
slice). *Upright* is (slice, row, column), running to the patient's head, back and left, so that ``array[z]`` is an
axial slice as a radiologist views it. Everything between reading and writing is upright.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from nibabel import orientations

from lungseg_monai.core.poses import UPRIGHT, between, pose_of, turn

Box = tuple[slice, slice, slice]
SAME_VOXEL = 0.25
"""Two grids are one if their voxels lie no further apart than this share of a voxel."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Grid:
    """
    Args:
        shape: the stored shape.
        affine: stored index to RAS millimetres. It may be sheared, as by gantry tilt.
        offsets: for uneven spacing, each stored slice's distance in mm from the first, along the affine's third
            column. The affine then holds the mean step.
        measured: False where the spacing is unknown, as in a picture.
        pose: where the stored axes run in the patient (see :mod:`lungseg_monai.core.poses`), if the anatomy
            contradicts the affine. It decides what is upright; files are still written with the affine.
        region: the part of the stored array that upright arrays hold, if not all, as for a slice in a screenshot.
    """

    shape: tuple[int, int, int]
    affine: np.ndarray
    offsets: np.ndarray | None = None
    measured: bool = True
    pose: str | None = None
    region: tuple[slice, slice, slice] | None = None

    @classmethod
    def of_picture(cls, *, width: int, height: int) -> Grid:
        """An upright axial slice with no spacing."""
        return cls(shape=(width, height, 1), affine=np.diag([-1.0, -1.0, 1.0, 1.0]), measured=False)

    @cached_property
    def stored_pose(self) -> str:
        return self.pose or pose_of(self.affine)

    def as_read(self) -> Grid:
        """The grid as its file gives it."""
        return replace(self, pose=None, region=None)

    def to_upright(self, stored: np.ndarray) -> np.ndarray:
        """A view of a stored array in upright order. Axes after the third stay where they are."""
        return turn(stored[self.region or ...], self.stored_pose, UPRIGHT)

    def to_stored(self, upright: np.ndarray) -> np.ndarray:
        """A view of an upright array in stored order or, with a ``region``, a copy that is zero around it."""
        part = turn(upright, UPRIGHT, self.stored_pose)
        if self.region is None:
            return part
        stored = np.zeros((*self.shape, *part.shape[3:]), part.dtype)
        stored[self.region] = part
        return stored

    def take(self, upright: np.ndarray, other: Grid) -> np.ndarray:
        """An upright array of another grid of the same file, as an upright array of this one."""
        if (self.stored_pose, self.region) == (other.stored_pose, other.region):
            return upright
        return np.ascontiguousarray(self.to_upright(other.to_stored(upright)))

    @property
    def upright_shape(self) -> tuple[int, ...]:
        return self.to_upright(np.broadcast_to(0, self.shape)).shape

    @property
    def upright_affine(self) -> np.ndarray:
        """Upright index to RAS millimetres, at the mean step."""
        held = [range(size)[part] for size, part in zip(self.shape, self.region or [slice(None)] * 3, strict=True)]
        to_stored = orientations.inv_ornt_aff(between(self.stored_pose, UPRIGHT), [len(at) for at in held])
        to_stored[:3, 3] += [at.start for at in held]
        return self.affine @ to_stored

    def locate(self, points: np.ndarray) -> np.ndarray:
        """The stored indices, with their fractions, of rows of RAS millimetres."""
        indices = np.linalg.solve(self.affine[:3, :3], (points - self.affine[:3, 3]).T).T
        if self.offsets is not None:
            even = indices[:, 2]
            beyond = even - even.clip(0, self.shape[2] - 1)
            indices[:, 2] = np.interp(even * self._steps[2], self.offsets, np.arange(self.shape[2])) + beyond
        return indices

    @cached_property
    def _steps(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def centres(self, axis: int) -> np.ndarray:
        """Each voxel's distance in mm from the first, along an upright axis."""
        stored_axis, direction = between(UPRIGHT, self.stored_pose)[axis]
        if stored_axis == 2 and self.offsets is not None:
            centres = np.asarray(self.offsets, dtype=float)
        else:
            centres = np.arange(self.upright_shape[axis]) * self._steps[stored_axis]
        return centres if direction > 0 else centres[-1] - centres[::-1]

    def widths(self, axis: int) -> np.ndarray:
        """Each voxel's length in mm along an upright axis: it reaches half-way to its neighbours."""
        centres = self.centres(axis)
        if len(centres) > 1:
            return np.gradient(centres)
        return self._steps[[between(UPRIGHT, self.stored_pose)[axis, 0]]]

    def slice_ml(self, mask: np.ndarray) -> np.ndarray:
        """The millilitres that an upright boolean mask fills in each slice. Only relative if not ``measured``."""
        shear = abs(np.linalg.det(self.affine[:3, :3])) / self._steps.prod()
        rows, columns = self.widths(1), self.widths(2)
        if self.offsets is None or (np.ptp(rows) < 1e-9 and np.ptp(columns) < 1e-9):
            areas = np.array([np.count_nonzero(plane) for plane in mask]) * rows[0] * columns[0]
        else:
            areas = np.array([rows @ plane @ columns for plane in mask])
        return areas * self.widths(0) * shear / 1000


def box_of(mask: np.ndarray, *, margin: float = 0.0) -> Box | None:
    """The box around an upright mask, widened in the plane by a share of its size on each side; None if it is empty."""
    plane, filled = np.zeros_like(mask[0]), []
    for one in mask:  # Each is read from memory once.
        filled.append(one.max())
        np.maximum(plane, one, out=plane)
    if not any(filled):
        return None
    found = [np.flatnonzero(hits) for hits in (filled, plane.max(axis=1), plane.max(axis=0))]
    pads = [0, *(round(margin * (at[-1] - at[0] + 1)) for at in found[1:])]
    slices, rows, columns = (
        slice(max(int(at[0]) - pad, 0), min(int(at[-1]) + 1 + pad, length))
        for at, pad, length in zip(found, pads, mask.shape, strict=True)
    )
    return slices, rows, columns


def bounding_box(mask: np.ndarray, *, margin: float = 0.0) -> Box:
    """``box_of`` a mask that is known not to be empty."""
    box = box_of(mask, margin=margin)
    assert box is not None
    return box
