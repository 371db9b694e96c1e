"""The part of a scan that a network sees, and the way there and back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn import functional as F

from lungseg_monai.core.grid import Grid
from lungseg_monai.scans.masks import IGNORED

Box = tuple[slice, slice, slice]


def bounding_box(mask: np.ndarray, *, margin: float = 0.0) -> Box:
    """The box around an upright mask that is not empty, widened in the plane by a share of its size on each side."""
    plane = mask.max(axis=0)
    found = [np.flatnonzero(hits) for hits in (mask.max(axis=(1, 2)), plane.max(axis=1), plane.max(axis=0))]
    pads = [0, *(round(margin * (at[-1] - at[0] + 1)) for at in found[1:])]
    slices, rows, columns = (
        slice(max(int(at[0]) - pad, 0), min(int(at[-1]) + 1 + pad, length))
        for at, pad, length in zip(found, pads, mask.shape, strict=True)
    )
    return slices, rows, columns


@dataclass(frozen=True, kw_only=True, eq=False)
class Frame:
    """A box of an upright scan, as a stack of axial slabs of one size.

    Args:
        size: the slabs' rows and columns.
        weights: (slabs, slices of the box), each slice's share of each slab.
        places: for each slice of the box, where it lies among the slabs, as a fractional slab number.
    """

    box: Box
    size: tuple[int, int]
    weights: np.ndarray
    places: np.ndarray

    @classmethod
    def around(cls, grid: Grid, box: Box, *, size: tuple[int, int], slab_mm: float, exact: bool = False) -> "Frame":
        """Thin slices are averaged into slabs of about ``slab_mm``, so that thin and thick series look alike.

        Thicker slices stay as they are, unless ``exact`` asks for slabs between them.
        """
        centres, widths = grid.centres(0)[box[0]], grid.widths(0)[box[0]]
        start, stop = centres[0] - widths[0] / 2, centres[-1] + widths[-1] / 2
        count = max(round((stop - start) / slab_mm), 1)
        thick = count > 0.75 * len(centres)
        if not grid.measured or (thick and not exact):
            return cls(box=box, size=size, weights=np.eye(len(centres)), places=np.arange(len(centres), dtype=float))
        slices = np.concatenate([[start], (centres[1:] + centres[:-1]) / 2, [stop]])
        slabs = np.linspace(start, stop, count + 1)
        middles = (slabs[1:] + slabs[:-1]) / 2
        if thick:
            overlap = np.stack([np.interp(middles, centres, row) for row in np.eye(len(centres))], axis=1)
        else:
            overlap = (np.minimum.outer(slabs[1:], slices[1:]) - np.maximum.outer(slabs[:-1], slices[:-1])).clip(0)
        places = np.interp(centres, middles, np.arange(count))
        return cls(box=box, size=size, weights=overlap / overlap.sum(axis=1, keepdims=True), places=places)

    @classmethod
    def of_cubes(cls, grid: Grid, box: Box, *, mm: float) -> "Frame":
        """The box in cubic voxels of about ``mm``."""
        rows, columns = (max(round(grid.widths(axis)[box[axis]].sum() / mm), 1) for axis in (1, 2))
        return cls.around(grid, box, size=(rows, columns), slab_mm=mm, exact=True)

    def lengthened(self, below: int, above: int) -> "Frame":
        """With that many black slabs at each end."""
        return replace(self, weights=np.pad(self.weights, [(below, above), (0, 0)]), places=self.places + below)

    def sample(self, upright: np.ndarray, *, limits: tuple[float, float] = (0, 1)) -> torch.Tensor:
        """(slabs, rows, columns) in float32, with ``limits`` mapped to 0..1 and the rest clipped."""
        inside = upright[self.box]
        slabs = torch.full((len(self.weights), *self.size), float(limits[0]))
        for slab, weights in zip(slabs, self.weights, strict=True):
            if not weights.any():
                continue
            mean = sum(np.float32(weights[z]) * inside[z] for z in np.flatnonzero(weights))
            plane = torch.from_numpy(np.clip(mean, *limits, dtype=np.float32))[None, None]
            slab[:] = F.interpolate(plane, size=self.size, mode="bilinear", antialias=True)[0, 0]
        return slabs.sub_(limits[0]).div_(limits[1] - limits[0])

    def sample_labels(self, upright: np.ndarray) -> torch.Tensor:
        """(slabs, rows, columns) in uint8: the commonest label where half or more is labelled.

        ``IGNORED`` voxels have no vote, so one outlined slice among thin ones speaks for its whole slab.
        """
        labels = torch.zeros(len(self.weights), *self.size, dtype=torch.uint8)
        best, total = torch.zeros(labels.shape), torch.zeros(labels.shape)
        values = np.unique(upright[upright > 0])
        for value in values[values != IGNORED]:
            share = self.sample(upright == value)
            labels[share > best] = int(value)
            best, total = torch.maximum(best, share), total + share
        if IGNORED not in values:
            return labels * (total >= 0.5)
        known = self.sample(upright != IGNORED)
        ignored = known <= (known.amax(dim=(1, 2), keepdim=True) / 2).clamp(min=0.01)
        return (labels * (total >= known / 2)).masked_fill_(ignored, IGNORED)

    def restore(
        self, maps: torch.Tensor, *, where: torch.Tensor | None = None
    ) -> Iterator[tuple[tuple[int, slice, slice], np.ndarray]]:
        """Interpolates (channels, slabs, rows, columns) to the scan's voxels, one slice at a time to spare memory.

        Yields an index into an upright array, and that part's (channels, rows, columns).

        Args:
            where: a boolean (slabs, rows, columns). What is not near any of it is left out.
        """
        slices, rows, columns = self.box
        down, across = (
            _spreading(coarse, fine.stop - fine.start) for coarse, fine in zip(self.size, self.box[1:], strict=True)
        )
        for z, place in enumerate(self.places, slices.start):
            pair = slice(int(place), int(np.ceil(place)) + 1)
            wanted: np.ndarray = np.ones(self.size, bool) if where is None else where[pair].any(dim=0).numpy()
            if not wanted.any():
                continue
            (top, fine_rows), (left, fine_columns) = (
                _reach(down, wanted.max(axis=1)),
                _reach(across, wanted.max(axis=0)),
            )
            planes = maps[:, pair, top, left]
            plane = torch.lerp(planes[:, 0], planes[:, -1], float(place % 1))
            fine = torch.from_numpy(down[fine_rows, top]) @ (plane @ torch.from_numpy(across[fine_columns, left]).T)
            yield (z, _shifted(fine_rows, rows.start), _shifted(fine_columns, columns.start)), fine.numpy()


def _spreading(coarse: int, fine: int) -> np.ndarray:
    """The (fine, coarse) matrix of linear interpolation between two divisions of one length."""
    return F.interpolate(torch.eye(coarse)[None], size=fine, mode="linear")[0].T.contiguous().numpy()


def _reach(spreading: np.ndarray, wanted: np.ndarray) -> tuple[slice, slice]:
    """The coarse and the fine pixels that it takes to cover the wanted coarse ones."""
    ends = np.flatnonzero(wanted)[[0, -1]]
    centres = spreading.argmax(axis=1)
    start = min(int(np.searchsorted(centres, ends[0] - 1)), len(centres) - 1)
    stop = max(int(np.searchsorted(centres, ends[1] + 1, side="right")), start + 1)
    return slice(max(centres[start] - 1, 0), centres[stop - 1] + 2), slice(start, stop)


def _shifted(part: slice, by: int) -> slice:
    return slice(part.start + by, part.stop + by)
