"""Where an outlined structure should lie on the other slabs: its outlines, carried along with the anatomy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from scipy import ndimage

from lungseg_monai.inference.appearance import signed_distance

SLACK_MM = 2.0
"""Interpolated shapes come out thin, so each is widened by this much."""

_TONES = ((-1000, -200, 200, 800), (0, 102, 230, 255))  # half of the greys go to soft tissue
_LEAST_SIDE = 32  # pixels, for the optical flow's patches
_REACH, _REACH_OF_GAP, _MOST_REACH = 1.5, 0.7, 4
"""A piece that nothing continues tapers to an end over this many of its radii or, if that is more, this share of the
usual gap between outlines, up to that many radii."""

_APART_MM = 3


def reach_mm(radius: np.ndarray | float, gap: float) -> np.ndarray:
    return np.clip(_REACH_OF_GAP * gap, _REACH * np.asarray(radius), _MOST_REACH * np.asarray(radius))


def usual_gap(heights: np.ndarray) -> float:
    return float(np.diff(heights).mean()) if len(heights) > 1 else 0.0


@dataclass(frozen=True)
class _Pieces:
    """An outline's connected pieces. ``nearest`` gives each pixel's, from 0; ``depths`` and ``radii`` are in mm."""

    distance: np.ndarray
    nearest: np.ndarray
    depths: np.ndarray
    radii: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, pixel_mm: float) -> _Pieces:
        labels, count = ndimage.label(mask, np.ones((3, 3)))
        nearest = labels[tuple(ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True))] - 1
        distance, depths = signed_distance(mask, pixel_mm), np.zeros(count)
        np.maximum.at(depths, nearest[mask], distance[mask])
        return cls(distance, nearest, depths, np.sqrt(np.bincount(nearest[mask]) / np.pi) * pixel_mm)

    def taper(self, gap: float, room: float) -> np.ndarray:
        """By how many mm each pixel's piece shrinks, for each square mm that it is carried."""
        rates = (self.depths + SLACK_MM) / np.minimum(reach_mm(self.radii, gap), room) ** 2
        return rates[self.nearest].astype(np.float32)

    def left_over(self, other: np.ndarray) -> np.ndarray:
        """The pixels whose piece comes near nothing in another outline's signed distance."""
        return ~np.isin(self.nearest, self.nearest[(self.distance > 0) & (other > -_APART_MM)])


class _Flow:
    def __init__(self, hu: np.ndarray) -> None:
        self.rows, self.columns = hu.shape[1:]
        room = [(0, 0), *((0, max(_LEAST_SIDE - side, 0)) for side in hu.shape[1:])]
        self.greys = np.pad([np.interp(plane, *_TONES).astype(np.uint8) for plane in hu], room, mode="edge")
        self.pixels = np.dstack(list(np.indices(hu.shape[1:], np.float32)[::-1]))
        self.finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self.finder.setFinestScale(1)
        self.finder.setVariationalRefinementAlpha(40)

    def origins(self, start: int, stop: int) -> Iterator[tuple[int, np.ndarray]]:
        """For each slab after ``start`` up to ``stop``, where on ``start`` each of its pixels comes from."""
        step, moved = 1 if stop > start else -1, np.zeros_like(self.pixels)
        for level in range(start + step, stop + step, step):
            flow = self.finder.calc(self.greys[level], self.greys[level - step], None)  # type: ignore[call-overload]
            flow = flow[: self.rows, : self.columns]
            moved = flow + _taken(moved, self.pixels + flow)
            yield level, self.pixels + moved


def _taken(plane: np.ndarray, origins: np.ndarray) -> np.ndarray:
    return cv2.remap(plane, origins, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def carry(hu: np.ndarray, heights: np.ndarray, pixel_mm: float, outlines: Mapping[int, np.ndarray]) -> np.ndarray:
    """The signed distance in mm to the expected shape, for every pixel of the slabs ``hu``.

    ``outlines`` are boolean, by slab, and an empty one holds none. Between two outlines the shape passes from one to
    the other. A piece that the next outline does not continue tapers to an end, and so does all beyond the last.
    A slab that holds none cuts that taper off, and does not hasten it.
    """
    flow, expected = _Flow(hu), np.full(hu.shape, -np.inf, np.float32)
    pieces = {level: _Pieces.of(mask, pixel_mm) for level, mask in outlines.items() if mask.any()}
    gap = usual_gap(heights[sorted(pieces)])
    for ends in pairwise([-1, *sorted(outlines), len(hu)]):
        low, high = ends
        length = heights[high] - heights[low] if set(ends) <= outlines.keys() else np.inf
        trails = {
            start: dict(flow.origins(start, int(np.clip(stop, 0, len(hu) - 1))))
            for start, stop in (ends, ends[::-1])
            if start in pieces and high - low > 1
        }
        between = range(low + 1, high)
        for level in between if len(trails) == 2 else ():
            below, above = (_taken(pieces[end].distance, trails[end][level]) for end in ends)
            expected[level] = below + (above - below) * ((heights[level] - heights[low]) / length)
        for start, trail in trails.items():
            own, stop = pieces[start], low + high - start
            distance = own.distance
            if stop in pieces:
                alone = own.left_over(_taken(pieces[stop].distance, trails[stop][start]))
                distance = signed_distance(alone & (distance > 0), pixel_mm)
            shape = np.dstack([distance, own.taper(gap, length if stop in pieces else np.inf)])
            for level in between:
                carried = _taken(shape, trail[level])
                tapered = carried[..., 0] - carried[..., 1] * (heights[level] - heights[start]) ** 2
                expected[level] = np.maximum(expected[level], tapered)
    for level, own in pieces.items():
        expected[level] = own.distance
    return expected
