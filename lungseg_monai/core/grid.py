"""Where a scan's voxels lie in the patient.

Arrays come in two orders. *Stored* is the file's own, indexed as NIfTI does (for DICOM and pictures: column, row,
slice). *Upright* is (slice, row, column), running to the patient's head, back and left, so that ``array[z]`` is an
axial slice as a radiologist views it. Everything between reading and writing is upright.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from nibabel import orientations

_UPRIGHT = orientations.axcodes2ornt("SPL")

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
    """

    shape: tuple[int, int, int]
    affine: np.ndarray
    offsets: np.ndarray | None = None
    measured: bool = True

    @classmethod
    def of_picture(cls, *, width: int, height: int) -> "Grid":
        """An upright axial slice with no spacing."""
        return cls(shape=(width, height, 1), affine=np.diag([-1.0, -1.0, 1.0, 1.0]), measured=False)

    @cached_property
    def _stored(self) -> np.ndarray:
        return orientations.io_orientation(self.affine)

    def to_upright(self, stored: np.ndarray) -> np.ndarray:
        """A view of a stored array in upright order. Axes after the third stay where they are."""
        return orientations.apply_orientation(stored, orientations.ornt_transform(self._stored, _UPRIGHT))

    def to_stored(self, upright: np.ndarray) -> np.ndarray:
        """A view of an upright array in stored order. Axes after the third stay where they are."""
        return orientations.apply_orientation(upright, orientations.ornt_transform(_UPRIGHT, self._stored))

    @property
    def upright_shape(self) -> tuple[int, ...]:
        return self.to_upright(np.broadcast_to(0, self.shape)).shape

    @property
    def upright_affine(self) -> np.ndarray:
        """Upright index to RAS millimetres, at the mean step."""
        return self.affine @ orientations.inv_ornt_aff(orientations.ornt_transform(self._stored, _UPRIGHT), self.shape)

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
        stored_axis, direction = orientations.ornt_transform(_UPRIGHT, self._stored)[axis].astype(int)
        if stored_axis == 2 and self.offsets is not None:
            centres = np.asarray(self.offsets, dtype=float)
        else:
            centres = np.arange(self.shape[stored_axis]) * self._steps[stored_axis]
        return centres if direction > 0 else centres[-1] - centres[::-1]

    def widths(self, axis: int) -> np.ndarray:
        """Each voxel's length in mm along an upright axis: it reaches half-way to its neighbours."""
        centres = self.centres(axis)
        if len(centres) > 1:
            return np.gradient(centres)
        return self._steps[[int(orientations.ornt_transform(_UPRIGHT, self._stored)[axis, 0])]]

    def slice_ml(self, mask: np.ndarray) -> np.ndarray:
        """The millilitres that an upright boolean mask fills in each slice. Only relative if not ``measured``."""
        shear = abs(np.linalg.det(self.affine[:3, :3])) / self._steps.prod()
        rows, columns = self.widths(1), self.widths(2)
        if self.offsets is None or (np.ptp(rows) < 1e-9 and np.ptp(columns) < 1e-9):
            areas = np.array([np.count_nonzero(plane) for plane in mask]) * rows[0] * columns[0]
        else:
            areas = np.array([rows @ plane @ columns for plane in mask])
        return areas * self.widths(0) * shear / 1000
