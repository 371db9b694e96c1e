"""Where findings lie: the separate lesions, how near they are to the pleura, and on which side an effusion is."""

from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lungseg_monai.core.grid import Box, box_of
from lungseg_monai.core.result import Result
from lungseg_monai.reports.measurements import SIDES, Measurements, percent
from lungseg_monai.reports.space import Space

LEAST_LESION_ML = 0.1
"""A smaller speck, under 6 mm across, adds to the volumes but is not counted as a lesion."""

SUBPLEURAL_MM = 15

_SURFACE_STEP_MM = 3
_MOST_SAMPLES = 8000


def locate_findings(result: Result, measured: Measurements) -> tuple[dict[str, Any] | None, list[float | None]]:
    """``lesions`` of ``report.json``, and the effusion's millilitres in all, on the right and on the left."""
    space, effusion = Space(measured.grid), result.maps.get("effusion")
    unknown: list[float | None] = [None] * 3
    if not measured.grid.measured:
        return None, unknown
    pleura = _Pleura(result.lungs, measured.box, space)
    fluid = unknown if effusion is None else _effusion(effusion.voxels, pleura, measured, space)
    if measured.single_slice:
        return None, fluid
    sizes = _lesion_sizes(result, measured.box, space)
    sizes = sizes[sizes >= LEAST_LESION_ML - 1e-9]
    samples = _sample(result.infection, measured.box, measured.volumes[:, :, 1:].sum() / space.smallest)
    volumes = space.volumes(samples)
    lesions = {
        "count": len(sizes),
        "largest_ml": measured.ml(sizes.max()) if len(sizes) else None,
        "subpleural_percent": percent(volumes[pleura.nearest(samples, SUBPLEURAL_MM) > 0].sum(), volumes.sum()),
    }
    return lesions, fluid


def _lesion_sizes(result: Result, box: Box, space: Space) -> np.ndarray:
    """Voxels that share a face are one lesion, whatever their class, unless they are in different lungs."""
    sizes = [np.zeros(0)]
    mask = np.empty(result.lungs[box].shape, bool)
    for side in range(1, len(SIDES) + 1):
        for out, lungs, infection in zip(mask, result.lungs[box], result.infection[box], strict=True):
            np.logical_and(lungs == side, infection > 0, out=out)
        if (inner := box_of(mask)) is None:
            continue
        numbers, count = _numbered(mask[inner])
        z, rows, columns = (slice(a.start + b.start, a.start + b.stop) for a, b in zip(box, inner, strict=True))
        planes = enumerate(zip(numbers, mask[inner], strict=True), z.start)
        tallies = (space.tally(plane[on], (index, rows, columns), on, count + 1) for index, (plane, on) in planes)
        sizes.append(sum(tallies, np.zeros(count + 1)))
        del numbers, planes, tallies
    return np.concatenate(sizes)


def _numbered(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Each piece with a number of its own, in two bytes a voxel if there cannot be too many for that."""
    runs = sum(np.count_nonzero(plane[:, 1:] > plane[:, :-1]) + np.count_nonzero(plane[:, 0]) for plane in mask)
    return ndimage.label(mask, output=np.uint16 if runs < 2**16 - 2 else np.int32)


def _effusion(voxels: np.ndarray, pleura: _Pleura, measured: Measurements, space: Space) -> list[float | None]:
    """Fluid is on the side of the nearest lung. With a lung missing, that would be a guess."""
    box = box_of(voxels)
    if box is None:
        return [0.0, *(None if side in measured.missing_sides else 0.0 for side in SIDES)]
    total = float(measured.grid.slice_ml(voxels).sum())
    if measured.missing_sides:
        return [measured.ml(total), None, None]
    samples = _sample(voxels, box, total / space.smallest)
    by_side = np.bincount(pleura.nearest(samples), space.volumes(samples), 1 + len(SIDES))[1:]
    return [measured.ml(volume) for volume in (total, *(total * by_side / (by_side.sum() or 1)))]


def _sample(mask: np.ndarray, box: Box, most_voxels: float) -> np.ndarray:
    """The indices of a mask's voxels: all of a few, and of many an even spread."""
    stride, corner = max(most_voxels / _MOST_SAMPLES, 1), [0, box[1].start, box[2].start]
    samples, due = [np.zeros((0, 3), int)], 0.0
    for index, plane in enumerate(mask[box], box[0].start):
        filled = np.flatnonzero(plane > 0)
        picks = np.arange(due, len(filled), stride)
        due += len(picks) * stride - len(filled)
        rows, columns = np.divmod(filled[np.minimum(picks.astype(int), len(filled) - 1)], plane.shape[1])
        samples.append(np.column_stack([np.full(len(picks), index), rows, columns]) + corner)
    return np.concatenate(samples)


class _Pleura:
    """The lungs' surface as points a few millimetres apart. A face of the scan that cuts a lung is no part of it."""

    def __init__(self, lungs: np.ndarray, box: Box, space: Space) -> None:
        corner = np.array([max(part.start - 1, 0) for part in box])
        lungs = lungs[tuple(slice(start, part.stop + 1) for start, part in zip(corner, box, strict=True))]
        places, sides = [np.zeros((0, 3))], [np.zeros(0, np.uint8)]
        for axis in range(3):
            steps = np.array([max(round(_SURFACE_STEP_MM / widths.mean()), 1) for widths in space.widths])
            steps[axis] = 1
            rays = np.moveaxis(lungs[:: steps[0], :: steps[1], :: steps[2]], axis, 0)
            before, after = np.moveaxis(rays[:-1], 0, axis), np.moveaxis(rays[1:], 0, axis)
            crossings = np.unravel_index(np.flatnonzero(before != after), before.shape)
            places.append(corner + np.column_stack(crossings) * steps + np.eye(3)[axis] / 2)
            sides.append(np.maximum(before[crossings], after[crossings]))
        self._space, self._sides = space, np.concatenate([*sides, [0]])
        self._tree = KDTree(space.points(np.concatenate(places)), leafsize=32, balanced_tree=False)

    def nearest(self, indices: np.ndarray, within_mm: float = np.inf) -> np.ndarray:
        """The value of the lung whose surface is nearest to each voxel, or 0 if none is that near."""
        return self._sides[self._tree.query(self._space.points(indices), distance_upper_bound=within_mm + 1e-6)[1]]
