"""The part of a scan that a network sees, and the way there and back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd

import numpy as np
import torch
from monai.utils import convert_to_tensor
from numpy.typing import ArrayLike
from torch.nn import functional as F

from lungseg_monai.core.grid import Grid
from lungseg_monai.scans.masks import IGNORED
from lungseg_monai.transforms.threads import for_each

Box = tuple[slice, slice, slice]
Index = tuple[int, slice, slice]
Part = tuple[Index, np.ndarray]
_BAND = 96  # rows


def bounding_box(mask: np.ndarray, *, margin: float = 0.0) -> Box:
    """The box around an upright mask that is not empty, widened in the plane by a share of its size on each side."""
    plane, filled = np.zeros_like(mask[0]), []
    for one in mask:  # Each is read from memory once.
        filled.append(one.max())
        np.maximum(plane, one, out=plane)
    found = [np.flatnonzero(hits) for hits in (filled, plane.max(axis=1), plane.max(axis=0))]
    pads = [0, *(round(margin * (at[-1] - at[0] + 1)) for at in found[1:])]
    slices, rows, columns = (
        slice(max(int(at[0]) - pad, 0), min(int(at[-1]) + 1 + pad, length))
        for at, pad, length in zip(found, pads, mask.shape, strict=True)
    )
    return slices, rows, columns


def grown(mask: np.ndarray, voxels: int | Sequence[int] = 1) -> np.ndarray:
    """A boolean mask, widened by that much along each axis. It takes a tenth of the time of SciPy's maximum filter."""
    mask = mask.copy()
    for axis, reach in enumerate(np.broadcast_to(voxels, mask.ndim)):
        along, done = np.moveaxis(mask, axis, 0), 0
        while (step := min(done + 1, reach - done)) > 0:
            before = along.copy(order="K")
            along[step:] |= before[:-step]
            along[:-step] |= before[step:]
            done += step
    return mask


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

    def sample(
        self, upright: np.ndarray, *, limits: tuple[float, float] = (0, 1), pick: Callable = np.asarray
    ) -> torch.Tensor:
        """(slabs, rows, columns) in float32, with ``limits`` mapped to 0..1 and the rest clipped.

        ``pick`` is applied to each slice first, as to make a mask of one label without a copy of the whole scan.
        """
        inside = upright[self.box]
        slabs = torch.from_numpy(np.zeros((len(self.weights), *self.size), np.float32))

        def one(slab: int) -> None:
            weights = self.weights[slab]
            if not weights.any():
                return
            mean = reduce(iadd, (np.float32(weights[z]) * pick(inside[z]) for z in np.flatnonzero(weights)))
            plane = torch.from_numpy(np.clip(mean, *limits, dtype=np.float32))[None, None]
            plane = F.interpolate(plane, size=self.size, mode="bilinear", antialias=True)[0, 0]
            torch.div(plane.sub_(limits[0]), limits[1] - limits[0], out=slabs[slab])

        for_each(one, range(len(slabs)))
        return slabs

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

    def restore(self, maps: torch.Tensor, *, where: ArrayLike | None = None) -> Iterator[Part]:
        """Interpolates (channels, slabs, rows, columns) to the scan's voxels, one slice at a time to spare memory.

        Yields an index into an upright array, and that part's (channels, rows, columns).

        Args:
            where: a boolean (slabs, rows, columns). What is not near any of it is left out.
        """
        return filter(None, map(self._restorer(maps, where), range(len(self.places))))

    def restore_into(
        self, take: Callable[[Index, np.ndarray], None], maps: torch.Tensor, *, where: ArrayLike | None = None
    ) -> None:
        """As ``restore``, but on several threads, each of which hands its parts to ``take``."""
        restored = self._restorer(maps, where)
        for_each(lambda number: (part := restored(number)) and take(*part), range(len(self.places)))

    def _restorer(self, maps: torch.Tensor, where: ArrayLike | None) -> Callable[[int], Part | None]:
        slices, rows, columns = self.box
        down, across = (
            _Spreading(coarse, fine.stop - fine.start) for coarse, fine in zip(self.size, self.box[1:], strict=True)
        )
        wanted = np.ones((len(self.weights), 1, 1), bool) if where is None else np.asarray(where)
        in_row, in_column = (
            np.broadcast_to(wanted.any(axis=axis), (len(wanted), size))
            for axis, size in zip((2, 1), self.size, strict=True)
        )
        maps = convert_to_tensor(maps)

        def one(number: int) -> Part | None:
            place = self.places[number]
            pair = slice(int(place), int(np.ceil(place)) + 1)
            if not in_row[pair].any():
                return None
            top, fine_rows = down.reach(in_row[pair].any(axis=0))
            left, fine_columns = across.reach(in_column[pair].any(axis=0))
            planes = maps[:, pair, top, left]
            plane = torch.lerp(planes[:, 0], planes[:, -1], float(place % 1))
            wide = plane @ across.matrix[fine_columns, left].T
            index = slices.start + number, _shifted(fine_rows, rows.start), _shifted(fine_columns, columns.start)
            return index, down.spread(wide, top.start, fine_rows)

        return one


class _Spreading:
    """Linear interpolation between two divisions of one length, as a (fine, coarse) matrix."""

    def __init__(self, coarse: int, fine: int) -> None:
        self.matrix = F.interpolate(torch.eye(coarse)[None], size=fine, mode="linear")[0].T.contiguous()
        self.centres = self.matrix.numpy().argmax(axis=1)

    def _coarse(self, fine: slice) -> slice:
        return slice(max(self.centres[fine.start] - 1, 0), self.centres[fine.stop - 1] + 2)

    def reach(self, wanted: np.ndarray) -> tuple[slice, slice]:
        """The coarse and the fine pixels that it takes to cover the wanted coarse ones."""
        ends = np.flatnonzero(wanted)[[0, -1]]
        start = min(int(np.searchsorted(self.centres, ends[0] - 1)), len(self.centres) - 1)
        fine = slice(start, max(int(np.searchsorted(self.centres, ends[1] + 1, side="right")), start + 1))
        return self._coarse(fine), fine

    def spread(self, planes: torch.Tensor, first: int, fine: slice) -> np.ndarray:
        """The ``fine`` rows of planes that begin at the coarse row ``first``. In bands, as most weights are 0."""
        result = np.empty((len(planes), fine.stop - fine.start, planes.shape[2]), np.float32)
        for start in range(fine.start, fine.stop, _BAND):
            band = slice(start, min(start + _BAND, fine.stop))
            coarse = self._coarse(band)
            product = self.matrix[band, coarse] @ planes[:, _shifted(coarse, -first)]
            result[:, _shifted(band, -fine.start)] = product.numpy()
        return result


def _shifted(part: slice, by: int) -> slice:
    return slice(part.start + by, part.stop + by)
