"""One class of a scan, from its outlines on a few slices.

A tiny network learns the class's look from the outlines. Where to look comes from a *guide*, which is a shipped
model's map that matches the outlines, or else from the outlines themselves, carried from slice to slice.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage, special

from lungseg_monai.core.grid import Box, bounding_box
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.appearance import blur, by_density, describe, fit, signed_distance
from lungseg_monai.inference.carrying import SLACK_MM, carry, reach_mm, usual_gap
from lungseg_monai.transforms.frame import Frame

Planes = Mapping[int, np.ndarray]
"""A class's outlines, boolean and by upright slice. An empty one says that the slice holds none."""

_HU = (-1024, 1024)
_PIXEL_MM, _SLAB_MM, _MOST_VOXELS = 1.4, 3.0, 3e6
_UNMEASURED_MM = (5, 350)  # between slices, and across one
_MARGIN_MM = 30
_RING_MM = (5, 20)  # around an outline, the background that is learnt from is as wide as its radius, within these
_MOST_LOOK, _SURE = 6.0, 8.0  # logits
_LEEWAY_MM, _LEEWAY_GROWTH = 1.0, 0.07
"""A logit of looks moves the edge this far from the carried outline, and more for each mm from the nearest one."""

_FEW_PIXELS = 100  # looks that were learnt from this many count half, and plain density gives the rest
_MOST_DENSITY = 2.0  # logit; a vessel is as dense as a nodule, so density says more against a voxel than for it
_WAIST = 0.5  # of the widest cross-section
_WORTH_A_WARNING, _FAR_MM = 0.1, 20  # a share of the volume; a distance from the last outline
_GUIDE_SHARE, _GUIDE_BLUR_MM, _FAINTEST = 0.25, 4, 0.01
_NEAR_LOGIT, _NEAR_MM, _EDGE_MM = 2, 10, 3
"""Beside an outline, a guided class leans this much to the carried shape. That fades with distance, and at its edge."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Filled:
    """
    Args:
        logits: (slabs, rows, columns) in ``frame``.
        open_ends: the upright slices just past each end of the class that is in doubt.
    """

    frame: Frame
    logits: np.ndarray
    open_ends: tuple[int, ...] = ()


def spacing(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """The slices' heights, and a pixel's two sides, in mm. A scan with no spacing is taken for a usual chest."""
    if scan.grid.measured:
        return scan.grid.centres(0), np.array([scan.grid.widths(axis).mean() for axis in (1, 2)])
    return np.arange(len(scan.hu)) * float(_UNMEASURED_MM[0]), np.full(2, _UNMEASURED_MM[1] / scan.hu.shape[2])


class _Slabs:
    """A box of a scan in square pixels, with a slab centred on each outlined slice. Small things get finer voxels."""

    def __init__(self, scan: Scan, box: Box, planes: Planes, radius: float = np.inf) -> None:
        heights, sides = spacing(scan)
        heights, lengths = heights[box[0]], sides * [part.stop - part.start for part in box[1:]]
        step = min(_SLAB_MM, radius / 3)
        fixed = sorted({0, len(heights) - 1} | {z - box[0].start for z in planes if box[0].start <= z < box[0].stop})
        centres = {0}
        for low, high in pairwise(fixed):
            count = max(round((heights[high] - heights[low]) / step), 1)
            count = high - low if count > 0.75 * (high - low) else count
            centres |= set(np.linspace(low, high, count + 1).round().astype(int).tolist())
        self.slices, self.heights = box[0].start + np.array(sorted(centres)), heights[sorted(centres)]
        coarsest = (len(centres) * lengths.prod() / _MOST_VOXELS) ** 0.5
        self.pixel_mm = float(max(sides.min(), min(_PIXEL_MM, radius / 6), coarsest))
        rows, columns = (max(round(length / self.pixel_mm), 1) for length in lengths)
        weights = abs(self.heights[:, None] - heights) <= step / 2
        self.frame = Frame(
            box=box,
            size=(rows, columns),
            weights=weights / weights.sum(axis=1, keepdims=True),
            places=np.interp(heights, self.heights, np.arange(len(centres))),
        )
        self.hu = self.frame.sample(scan.hu, limits=_HU).mul_(_HU[1] - _HU[0]).add_(_HU[0]).numpy()
        flat = Frame(box=(slice(0, 1), *box[1:]), size=(rows, columns), weights=np.eye(1), places=np.zeros(1))
        shares = {at: flat.sample(planes[z][None])[0].numpy() for at, z in enumerate(self.slices) if z in planes}
        self.outlines = {at: share > share.max() / 2 for at, share in shares.items()}

    def look(self, where: np.ndarray, more: Callable[[int], list[np.ndarray]] = lambda _: []) -> np.ndarray:
        """Logits of looks alone, learnt ``where`` the slabs are outlined and given ``where`` they are not."""

        def rows(level: int) -> np.ndarray:
            maps = describe(self.hu, self.heights, level, self.pixel_mm) + more(level)
            return np.stack([plane[where[level]] for plane in maps], axis=1, dtype=np.float32)

        inside = np.concatenate([mask[where[level]] for level, mask in self.outlines.items()])
        judge = fit(np.concatenate([rows(level) for level in self.outlines]), inside)
        logits = np.full(self.hu.shape, -_SURE, np.float32)
        for level in np.flatnonzero(where.any(axis=(1, 2))):
            if level not in self.outlines:
                logits[level][where[level]] = judge(rows(level)).clip(-_MOST_LOOK, _MOST_LOOK)
        return logits

    def density(self, where: np.ndarray) -> np.ndarray:
        """Logits of density alone, from the outlines and what else lies ``where`` on their slabs."""
        levels, masks = list(self.outlines), np.stack(list(self.outlines.values()))
        inside, outside = self.hu[levels][masks], self.hu[levels][where[levels] & ~masks]
        return by_density(self.hu, inside, outside if outside.size else inside).clip(-_MOST_LOOK, _MOST_DENSITY)

    def steadied(self, maps: np.ndarray, mm: float) -> np.ndarray:
        """``maps`` blurred along the body."""
        weights = special.softmax(-((np.subtract.outer(self.heights, self.heights) / mm) ** 2) / 2, axis=1)
        return np.tensordot((weights * (weights > 0.001)).astype(np.float32), maps, 1)

    def pin(self, logits: np.ndarray) -> None:
        for level, mask in self.outlines.items():
            logits[level] = np.where(mask, _SURE / 2, -_SURE / 2)


def _widened(box: Box, scan: Scan, mm: float) -> tuple[slice, slice]:
    pads = np.ceil(mm / spacing(scan)[1]).astype(int).tolist()
    rows, columns = (
        slice(max(part.start - pad, 0), min(part.stop + pad, size))
        for part, pad, size in zip(box[1:], pads, scan.hu.shape[1:], strict=True)
    )
    return rows, columns


def follow(scan: Scan, planes: Planes) -> Filled:
    """The structures that the outlines cut through, as far as they are joined to them. No trained model takes part."""
    heights, sides = spacing(scan)
    drawn = sorted(z for z, mask in planes.items() if mask.any())
    radius = float(np.sqrt(max(np.count_nonzero(planes[z]) for z in drawn) * sides.prod() / np.pi))
    reach = 2 * reach_mm(radius, usual_gap(heights[drawn]))
    low, high = np.searchsorted(heights, [heights[drawn[0]] - reach, heights[drawn[-1]] + reach]).tolist()
    across = _widened(bounding_box(np.stack([planes[z] for z in drawn])), scan, max(_MARGIN_MM, radius))
    slabs = _Slabs(scan, (slice(max(low - 1, 0), min(high + 1, len(heights))), *across), planes, radius)

    expected = carry(slabs.hu, slabs.heights, slabs.pixel_mm, slabs.outlines)
    holding = np.array([level for level, mask in slabs.outlines.items() if mask.any()])
    away = abs(slabs.heights[:, None] - slabs.heights[holding])
    shape = (expected + SLACK_MM) / (_LEEWAY_MM + _LEEWAY_GROWTH * away.min(axis=1, keepdims=True))[..., None]
    where = shape > -_MOST_LOOK
    for level in slabs.outlines:  # A slab that holds none teaches in the place of the nearest outline.
        nearest = expected[holding[away[level].argmin()]]
        where[level] = nearest > -np.clip(np.sqrt(np.count_nonzero(nearest > 0) / np.pi) * slabs.pixel_mm, *_RING_MM)
    examples = sum(map(np.count_nonzero, slabs.outlines.values()))
    trust = examples / (examples + _FEW_PIXELS)
    logits = trust * slabs.look(where) + (1 - trust) * slabs.density(where) + shape
    logits = logits.clip(-_SURE, _SURE).astype(np.float32)
    for plane in logits:
        plane[:] = blur(plane, min(1, radius / 6) / slabs.pixel_mm)
    slabs.pin(logits)
    for start, step in ((holding[0], -1), (holding[-1], 1)):
        _narrow(logits[start::step], slabs.heights[start::step], slabs.pixel_mm)

    parts, count = ndimage.label(logits > 0)
    apart = np.arange(count + 1) > 0
    apart[parts[holding]] = False
    logits[apart[parts]] = -_SURE
    return Filled(frame=slabs.frame, logits=logits, open_ends=_open_ends(slabs, logits > 0, holding, radius))


def _narrow(logits: np.ndarray, heights: np.ndarray, pixel_mm: float) -> None:
    """Past the last outline, which comes first, a structure widens only gradually, and closes once it has thinned.

    So it does not pass through a neck into its neighbour, as from the heart by the vena cava into the liver.
    """
    widest, thinned = 0, False
    for before, plane, step in zip(logits, logits[1:], abs(np.diff(heights)), strict=False):
        area = np.count_nonzero(before > 0)
        widest = max(widest, area)
        thinned |= area < _WAIST * widest
        plane[signed_distance(before > 0, pixel_mm) < (step if thinned else -2 * step)] = -_SURE


def _open_ends(slabs: _Slabs, found: np.ndarray, holding: np.ndarray, radius: float) -> tuple[int, ...]:
    """An end is in doubt if it is far from the outlines, or if what lies beyond it is as dense as what they hold.

    A slice that holds none settles an end that is near it.
    """

    def density(level: int) -> np.ndarray:
        return blur(slabs.hu[level], 1.5 / slabs.pixel_mm)

    low, high = np.percentile(np.concatenate([density(level)[found[level]] for level in holding]), [15, 95])
    areas, ends = found.sum(axis=(1, 2)), []
    for outlined, last, step in zip(holding[[0, -1]], np.flatnonzero(areas)[[0, -1]], (-1, 1), strict=True):
        beyond = last + step
        past = (slabs.heights[list(slabs.outlines)] - slabs.heights[last]) * step
        if 0 <= beyond < len(found) and not ((past > 0) & (past <= _FAR_MM)).any():
            tip = density(beyond)[found[abs(slabs.heights - slabs.heights[last]) <= radius / 4].any(axis=0)]
            least_mm = 0 if ((low <= tip) & (tip <= high)).mean() > 0.5 else _FAR_MM
            doubtful = areas[(slabs.heights - slabs.heights[outlined]) * step > least_mm].sum()
            ends += [int(slabs.slices[beyond])] * bool(doubtful > _WORTH_A_WARNING * areas.sum())
    return tuple(ends)


def refit(scan: Scan, planes: Planes, guide: np.ndarray, lungs: np.ndarray) -> Filled:
    """All that a ``guide`` finds, as the outlines would have it. The guide is a uint8 probability on the scan."""
    seen = guide > 255 * _FAINTEST
    for z, mask in planes.items():
        seen[z] |= mask
    box = bounding_box(seen)
    slices = slice(min(box[0].start, *planes), max(box[0].stop, max(planes) + 1))
    slabs = _Slabs(scan, (slices, *_widened(box, scan, 10)), planes)
    sharp, in_lungs = slabs.frame.sample(guide, limits=(0, 255)).numpy(), slabs.frame.sample(lungs).numpy() > 0.5
    likely = [sharp, slabs.steadied(sharp, _GUIDE_BLUR_MM)]
    odds = [_logit(at) for at in likely]
    around = np.stack([blur(plane, _GUIDE_BLUR_MM / slabs.pixel_mm) for plane in likely[1]])

    def more(level: int) -> list[np.ndarray]:
        depth = signed_distance(in_lungs[level], slabs.pixel_mm)
        return [*(at[level] / 3 for at in odds), *(2 * at[level] for at in (*likely, around)), 2 * np.tanh(depth / 4)]

    logits = (1 - _GUIDE_SHARE) * slabs.look(around > _FAINTEST, more) + _GUIDE_SHARE / 2 * (odds[0] + odds[1])
    slabs.pin(logits)
    expected = carry(slabs.hu, slabs.heights, slabs.pixel_mm, slabs.outlines)
    away = abs(slabs.heights[:, None] - slabs.heights[list(slabs.outlines)]).min(axis=1)
    logits += _NEAR_LOGIT * np.exp(-away / _NEAR_MM)[:, None, None] * np.tanh((expected + SLACK_MM) / _EDGE_MM)
    return Filled(frame=slabs.frame, logits=_logit(slabs.steadied(special.expit(logits), _SLAB_MM)))


def _logit(probability: np.ndarray) -> np.ndarray:
    return special.logit(probability.clip(0.002, 0.998))
