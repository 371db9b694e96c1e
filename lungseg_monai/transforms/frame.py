"""The part of a scan that a network sees, and the way there and back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd

import cv2
import numpy as np
import torch
from monai.utils import convert_to_tensor
from numpy.typing import ArrayLike
from torch.nn import functional as F

from lungseg_monai.core.grid import Box, Grid
from lungseg_monai.scans.masks import IGNORED
from lungseg_monai.transforms.threads import for_each

Index = tuple[int, slice, slice]
Part = tuple[Index, np.ndarray]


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
    def around(cls, grid: Grid, box: Box, *, size: tuple[int, int], slab_mm: float, exact: bool = False) -> Frame:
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
    def of_cubes(cls, grid: Grid, box: Box, *, mm: float) -> Frame:
        """The box in cubic voxels of about ``mm``."""
        rows, columns = (max(round(grid.widths(axis)[box[axis]].sum() / mm), 1) for axis in (1, 2))
        return cls.around(grid, box, size=(rows, columns), slab_mm=mm, exact=True)

    def lengthened(self, below: int, above: int) -> Frame:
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

        def hand_over(number: int) -> None:
            if part := restored(number):
                take(*part)

        for_each(hand_over, range(len(self.places)))

    def _restorer(self, maps: torch.Tensor, where: ArrayLike | None) -> Callable[[int], Part | None]:
        slices, rows, columns = self.box
        height, width = rows.stop - rows.start, columns.stop - columns.start
        down, across = _nearest(self.size[0], height), _nearest(self.size[1], width)
        wanted = np.broadcast_to(True, maps.shape[1:]) if where is None else np.asarray(where)
        in_row, in_column = (wanted[..., 0], wanted[:, 0]) if where is None else (wanted.any(2), wanted.any(1))
        maps = convert_to_tensor(maps).float()

        def one(number: int) -> Part | None:
            place = self.places[number]
            pair = slice(int(place), int(np.ceil(place)) + 1)
            if not in_row[pair].any():
                return None
            coarse = torch.lerp(maps[:, pair.start], maps[:, pair.stop - 1], float(place % 1)).numpy()
            fine = np.empty((len(coarse), height, width), np.float32)
            for plane, result in zip(coarse, fine, strict=True):  # OpenCV takes a tenth of torch's time for this.
                cv2.resize(plane, (width, height), result, interpolation=cv2.INTER_LINEAR)
            top, left = _reach(down, in_row[pair].any(axis=0)), _reach(across, in_column[pair].any(axis=0))
            return (slices.start + number, _shifted(top, rows.start), _shifted(left, columns.start)), fine[:, top, left]

        return one


def _nearest(coarse: int, fine: int) -> np.ndarray:
    """For two divisions of one length, the coarse pixel that holds the middle of each fine one."""
    return (2 * np.arange(fine) + 1) * coarse // (2 * fine)


def _reach(nearest: np.ndarray, wanted: np.ndarray) -> slice:
    """The fine pixels that the wanted coarse ones have any part in."""
    ends = np.flatnonzero(wanted)[[0, -1]]
    start = min(int(np.searchsorted(nearest, ends[0] - 1)), len(nearest) - 1)
    return slice(start, max(int(np.searchsorted(nearest, ends[1] + 1, side="right")), start + 1))


def _shifted(part: slice, by: int) -> slice:
    return slice(part.start + by, part.stop + by)
