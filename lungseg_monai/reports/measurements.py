"""A result's voxels counted by side, lobe, slice, class and density, in one pass through the lungs' box."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lungseg_monai.core.grid import Box, Grid, box_of
from lungseg_monai.core.result import Result
from lungseg_monai.reports.density import HU_RANGE
from lungseg_monai.reports.space import Space

SIDES = ("right", "left")
ZONES = ("upper", "middle", "lower")
LOBES = ("right_upper", "right_middle", "right_lower", "left_upper", "left_lower")
LEVELS = 12
"""The bands of equal height in which involvement is given from apex to base."""

_EDGES = (("bottom", "top"), ("front", "back"), ("patient's right", "patient's left"))
_CUT_SHARE = 0.01
"""A region is cut off where a face of the scan holds more than this share of its largest cross-section."""

_DEEP_CUT_SHARE = 0.5
"""A model tells lobes by the shape of whole lungs. Cut this deep, it calls their bases upper lobes."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Measurements:
    """
    Args:
        counted: volumes by (lobe, side, slice, column), in the units of ``Grid.slice_ml``. Lobe 0 is lung that has no
            lobe. Column 0 is the whole lung, and the others are the classes in the order of ``labels``.
        densities: volumes by (lobe, side, HU), with the HU counted from the start of ``HU_RANGE``.
        box: the smallest upright box that holds both lungs.
        cut_edges: the faces of the scan that cut through the lungs.
        cut: the names in ``SIDES`` and ``LOBES`` that those faces cut through.
        has_lobes: whether the result has lobes that can be believed.
    """

    grid: Grid
    labels: dict[int, str]
    counted: np.ndarray
    densities: np.ndarray
    box: Box
    cut_edges: tuple[str, ...]
    cut: frozenset[str]
    has_lobes: bool

    @cached_property
    def volumes(self) -> np.ndarray:
        """By (side, slice, column)."""
        return self.counted.sum(axis=0)

    @property
    def single_slice(self) -> bool:
        return self.counted.shape[2] == 1

    @property
    def missing_sides(self) -> list[str]:
        return [name for name, volumes in zip(SIDES, self.volumes, strict=True) if not volumes.any()]

    @property
    def partial(self) -> bool:
        return self.single_slice or bool(self.cut_edges or self.missing_sides)

    def is_whole(self, name: str) -> bool:
        """Whether the scan holds all that there is of a side or a lobe."""
        return not self.single_slice and name not in self.cut

    def slice_bounds(self) -> np.ndarray:
        """The heights in mm between which the slices lie, from the feet up: one more than there are slices."""
        return np.concatenate([[0], np.cumsum(self.grid.widths(0))])

    def borders(self, parts: int, side: int | None = None) -> np.ndarray:
        """The heights that cut one lung, or both, into equal parts from the apex down. All zero for a missing lung."""
        filled = np.flatnonzero(self.volumes[:, :, 0].sum(axis=0) if side is None else self.volumes[side, :, 0])
        if not filled.size:
            return np.zeros(parts + 1)
        bounds = self.slice_bounds()
        return np.linspace(bounds[filled[-1] + 1], bounds[filled[0]], parts + 1)

    def between(self, borders: np.ndarray, lobe: int | None = None) -> np.ndarray:
        """Volumes by (side, part, column). A slice on a border is shared, so that its thickness does not matter."""
        bounds = self.slice_bounds()
        share_below = np.clip((borders[:, None] - bounds[:-1]) / np.diff(bounds), 0, 1).round(9)
        return (share_below[:-1] - share_below[1:]) @ (self.volumes if lobe is None else self.counted[lobe])

    def zones(self, lobe: int | None = None) -> np.ndarray:
        """Volumes by (side, zone, column). A zone is a third of one lung's own height."""
        return np.array([self.between(self.borders(len(ZONES), side), lobe)[side] for side in range(len(SIDES))])

    def ml(self, volume: float | None) -> float | None:
        return _rounded(volume) if self.grid.measured and volume is not None else None

    def figures(self, volumes: np.ndarray) -> dict[str, Any]:
        """What ``report.json`` says of a region, from its volume in each column."""
        lung, infection = volumes[0], volumes[1:].sum()
        classes = {
            name: {"ml": self.ml(volume), "percent": percent(volume, lung)}
            for name, volume in zip(self.labels.values(), volumes[1:], strict=True)
        }
        ground_glass, consolidation = classes.get("ground-glass", {}), classes.get("consolidation", {})
        return {
            "lung_ml": self.ml(lung),
            "infection_ml": self.ml(infection),
            "ground_glass_ml": ground_glass.get("ml"),
            "consolidation_ml": consolidation.get("ml"),
            "infection_percent": percent(infection, lung),
            "ground_glass_percent": ground_glass.get("percent"),
            "consolidation_percent": consolidation.get("percent"),
            "classes": classes,
        }


def percent(part: float, lung: float) -> float | None:
    """None where there is no lung, which is not the same as a clear one."""
    return _rounded(100 * part / lung) if lung > 0 else None


def _rounded(figure: float) -> float:
    """Two decimals, but 0 only for nothing at all."""
    return max(round(round(float(figure), 9), 2), 0.01) if figure > 0 else 0.0


def measure(result: Result) -> Measurements:
    box = box_of(result.lungs)
    if box is None:
        raise ValueError("a segmentation with no lungs cannot be reported")
    counted, densities = _count(result, box)
    edges = _cut_edges(result.lungs, box, None) if len(result.lungs) > 1 else ()
    regions = {"lungs": SIDES, "lobes": LOBES} if edges else {}
    cut = frozenset(
        name
        for kind in regions.keys() & result.maps.keys()
        for value, name in enumerate(regions[kind], 1)
        if _cut_edges(result.maps[kind].voxels, box, value)
    )
    lobes = result.maps.get("lobes")
    guessed = lobes and lobes.origin == "model" and edges and _cut_edges(result.lungs, box, None, _DEEP_CUT_SHARE)
    return Measurements(
        grid=result.scan.grid,
        labels=result.findings.labels,
        counted=counted,
        densities=densities,
        box=box,
        cut_edges=edges,
        cut=cut,
        has_lobes=lobes is not None and not guessed,
    )


def _count(result: Result, box: Box) -> tuple[np.ndarray, np.ndarray]:
    space, labels = Space(result.scan.grid), list(result.findings.labels)
    regions, columns, values = (1 + len(LOBES)) * len(SIDES), 1 + len(labels), HU_RANGE[1] - HU_RANGE[0] + 1
    column_of = np.zeros(256, np.uint8)
    column_of[labels] = range(1, columns)
    counted, densities = np.zeros((len(result.lungs), regions * columns)), np.zeros(regions * values)
    for index in range(box[0].start, box[0].stop):
        plane = (index, box[1], box[2])
        inside = result.lungs[plane] > 0
        region = result.lungs[plane][inside].astype(np.int16) - 1
        if "lobes" in result.maps:
            region += len(SIDES) * result.maps["lobes"].voxels[plane][inside]
        column = column_of.take(result.findings.voxels[plane][inside])
        hu = result.scan.hu[plane][inside].clip(*HU_RANGE) - HU_RANGE[0]
        counted[index] = space.tally(region * columns + column, plane, inside, counted.shape[1])
        densities += space.tally(region * values + hu, plane, inside, len(densities))
    by_region = counted.reshape(len(counted), -1, len(SIDES), columns).transpose(1, 2, 0, 3)
    by_region[..., 0] = by_region.sum(axis=-1)
    return by_region, densities.reshape(-1, len(SIDES), values)


def _cut_edges(voxels: np.ndarray, box: Box, value: int | None, share: float = _CUT_SHARE) -> tuple[str, ...]:
    """The faces that cut through one value of a map, or through all of them together."""
    edges = []
    for axis, names in enumerate(_EDGES):
        touches = (box[axis].start == 0, box[axis].stop == voxels.shape[axis])
        if any(touches):
            planes = np.moveaxis(voxels[box], axis, 0)
            areas = np.array([np.count_nonzero(plane if value is None else plane == value) for plane in planes])
            for name, touch, area in zip(names, touches, areas[[0, -1]], strict=True):
                if touch and area > share * areas.max():
                    edges.append(name)
    return tuple(edges)
