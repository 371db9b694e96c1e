"""Volumes by side, zone and class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lungseg_monai.core.grid import Grid
from lungseg_monai.core.result import Result

SIDES = ("right", "left")
ZONES = ("upper", "middle", "lower")
LEVELS = 12
"""The bands of equal height in which involvement is given from apex to base."""

_EDGES = (("bottom", "top"), ("front", "back"), ("patient's right", "patient's left"))
_CUT_SHARE = 0.01
"""Lungs are cut off where a face of the scan holds more than this share of their largest cross-section."""

Box = tuple[slice, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Measurements:
    """
    Args:
        volumes: by (side, slice, column), in the units of ``Grid.slice_ml``. Column 0 is the whole lung, and the
            others are the classes in the order of ``labels``.
        box: the smallest upright box that holds both lungs.
        cut_edges: the faces of the scan that cut through a lung.
    """

    grid: Grid
    labels: dict[int, str]
    volumes: np.ndarray
    box: Box
    cut_edges: tuple[str, ...]

    @property
    def single_slice(self) -> bool:
        return self.volumes.shape[1] == 1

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

    def between(self, borders: np.ndarray) -> np.ndarray:
        """Volumes by (side, part, column). A slice on a border is shared, so that its thickness does not matter."""
        bounds = self.slice_bounds()
        share_below = np.clip((borders[:, None] - bounds[:-1]) / np.diff(bounds), 0, 1).round(9)
        return (share_below[:-1] - share_below[1:]) @ self.volumes

    def zones(self) -> np.ndarray:
        """Volumes by (side, zone, column). A zone is a third of one lung's own height."""
        return np.array([self.between(self.borders(len(ZONES), side))[side] for side in range(len(SIDES))])

    def ml(self, volume: float) -> float | None:
        return _rounded(volume) if self.grid.measured else None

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
    return max(round(float(figure), 2), 0.01) if figure > 0 else 0.0


def measure(result: Result) -> Measurements:
    grid, box = result.scan.grid, _box(result.lungs)
    lungs, infection = result.lungs[box], result.infection[box]
    volumes = np.zeros((len(SIDES), len(result.lungs), 1 + len(result.findings.labels)))
    region = np.zeros(result.lungs.shape, bool)  # Only its pages inside the box are ever written.
    for side in range(len(SIDES)):
        inside = lungs == side + 1
        region[box] = inside
        volumes[side, :, 0] = grid.slice_ml(region)
        for column, value in enumerate(result.findings.labels, 1):
            np.equal(infection, value, out=region[box])
            region[box] &= inside
            volumes[side, :, column] = grid.slice_ml(region)
    edges = _cut_edges(result.lungs, box) if len(result.lungs) > 1 else ()
    return Measurements(grid=grid, labels=result.findings.labels, volumes=volumes, box=box, cut_edges=edges)


def _box(lungs: np.ndarray) -> Box:
    shadow = lungs.max(axis=0)
    if not shadow.any():
        raise ValueError("a segmentation with no lungs cannot be reported")
    filled = map(np.flatnonzero, (lungs.max(axis=(1, 2)), shadow.max(axis=1), shadow.max(axis=0)))
    return tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in filled)


def _cut_edges(lungs: np.ndarray, box: Box) -> tuple[str, ...]:
    edges = []
    for axis, names in enumerate(_EDGES):
        touches = (box[axis].start == 0, box[axis].stop == lungs.shape[axis])
        if any(touches):
            areas = np.count_nonzero(lungs[box], axis=tuple({0, 1, 2} - {axis}))
            for name, touch, area in zip(names, touches, areas[[0, -1]], strict=True):
                if touch and area > _CUT_SHARE * areas.max():
                    edges.append(name)
    return tuple(edges)
