"""Volumes and distances of upright voxels, true for any spacing and tilt."""

import numpy as np

from lungseg_monai.core.grid import Grid


class Space:
    """Volumes are in the units of ``Grid.slice_ml``, and indices are rows of (slice, row, column)."""

    def __init__(self, grid: Grid) -> None:
        steps = grid.upright_affine[:3, :3]
        self._directions = (steps / np.linalg.norm(steps, axis=0)).T
        self._ml = abs(np.linalg.det(self._directions)) / 1000
        self._centres = [grid.centres(axis) for axis in range(3)]
        self.widths = [grid.widths(axis) for axis in range(3)]
        self.smallest = self._ml * float(np.prod([widths.min() for widths in self.widths]))
        self._even_planes = max(map(np.ptp, self.widths[1:])) < 1e-9

    def tally(self, codes: np.ndarray, plane: tuple[int, slice, slice], chosen: np.ndarray, size: int) -> np.ndarray:
        """The volume under each code, given a code for each ``chosen`` voxel in part of a slice."""
        depth, rows, columns = self.widths[0][plane[0]], self.widths[1][plane[1]], self.widths[2][plane[2]]
        if self._even_planes:
            return np.bincount(codes, minlength=size) * (depth * rows[0] * columns[0] * self._ml)
        return np.bincount(codes, np.outer(rows, columns)[chosen], size) * (depth * self._ml)

    def volumes(self, indices: np.ndarray) -> np.ndarray:
        return np.prod([widths[along] for widths, along in zip(self.widths, indices.T, strict=True)], 0) * self._ml

    def points(self, indices: np.ndarray) -> np.ndarray:
        """Places in mm, of indices that may have fractions."""
        along = [np.interp(at, np.arange(len(mm)), mm) for mm, at in zip(self._centres, indices.T, strict=True)]
        return np.column_stack(along) @ self._directions
