"""A scan's label maps as a straight stack of evenly spaced layers, whatever the source's tilt and spacing.

dcmqi, which is 3D Slicer's loader, puts each frame whole into the nearest layer of one box with one spacing. So the
gaps of an uneven scan get layers of their own, and the layers of a tilted scan are widened until they lie above one
another. Every voxel of the source keeps its true position.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from lungseg_monai.core.grid import SAME_VOXEL
from lungseg_monai.core.scan import Scan
from lungseg_monai.reports.dicom_source import Plane, steps

_FINEST_MM = 1.0
_MOST_PARTS = 4
"""With ``_FINEST_MM``, how far a slice's depth is divided to fit uneven slices. The file grows by as much."""


@dataclass(frozen=True, kw_only=True)
class Layer:
    """
    Args:
        source: None for a layer between two slices.
        position: of the frame's first pixel, in LPS mm.
        maps: each label map here, as (row, column) of the source.
        margin: the frame's rows above and columns to the left of the maps.
    """

    source: Plane | None
    position: Sequence[float]
    maps: Mapping[str, np.ndarray]
    margin: tuple[int, int] = (0, 0)


@dataclass(frozen=True, kw_only=True)
class Stack:
    """Layers ``spacing`` mm apart along their normal, in frames of ``shape``."""

    layers: Sequence[Layer]
    spacing: float
    shape: tuple[int, int]

    def frame(self, layer: Layer, label_map: str, value: int) -> np.ndarray:
        mask = layer.maps[label_map] == value
        if mask.shape == self.shape:
            return mask
        spare = np.subtract(self.shape, mask.shape)
        return np.pad(mask, np.column_stack([layer.margin, spare - layer.margin]))


def even_stack(scan: Scan, sources: Sequence[Plane], maps: Mapping[str, np.ndarray], *, keep_empty: bool) -> Stack:
    """``maps`` are upright, and not all empty."""
    across, down, through = steps(scan)
    normal = np.cross(across, down) / np.linalg.norm(np.cross(across, down))
    stored = {name: scan.grid.to_stored(values).T for name, values in maps.items()}
    layers = [
        Layer(source=plane, position=plane.position, maps={name: values[index] for name, values in stored.items()})
        for index, plane in enumerate(sources)
    ]
    spacing = abs(float(through @ normal))
    if scan.grid.offsets is not None:
        depths = np.array([layer.position for layer in layers], float) @ normal
        spacing = _spacing(depths - depths[0])
        first = next(index for index, layer in enumerate(layers) if _holds_labels(layer))
        layers = _fill_gaps(layers, (depths - depths[first]) / spacing)
    if not keep_empty:
        layers = list(filter(_holds_labels, layers))

    pixel = np.array([down, across])
    positions = np.array([layer.position for layer in layers], float)
    drift = (positions - positions[0]) @ np.linalg.pinv(pixel)
    margins = np.floor(drift + 0.49).astype(int)  # dcmqi refuses a frame that begins half a pixel before the first.
    margins -= margins.min(axis=0)
    layers = [
        replace(layer, position=list(position - margin @ pixel), margin=tuple(margin)) if margin.any() else layer
        for layer, position, margin in zip(layers, positions, margins, strict=True)
    ]
    rows, columns = (margins.max(axis=0) + scan.grid.shape[1::-1]).tolist()
    return Stack(layers=layers, spacing=spacing, shape=(rows, columns))


def _holds_labels(layer: Layer) -> bool:
    return any(values.max() for values in layer.maps.values())


def _spacing(depths: np.ndarray) -> float:
    """The widest spacing that has a layer at each of the slices' depths, or else the finest that is allowed."""
    gaps = np.diff(depths)
    narrowest = max(gaps.min(), np.median(gaps) / _MOST_PARTS)
    most = int(np.clip(narrowest // _FINEST_MM, 1, _MOST_PARTS))
    for parts in range(1, most + 1):
        places = np.concatenate([[0], np.round(gaps / narrowest * parts).cumsum()])
        spacing = depths[-1] / places[-1]
        if abs(depths - places * spacing).max() < SAME_VOXEL * min(spacing, _FINEST_MM):
            return float(spacing)
    return float(narrowest / most)


def _fill_gaps(layers: Sequence[Layer], depths: np.ndarray) -> list[Layer]:
    """Add a layer at each whole depth that is nearest to none of the given ones."""
    filled = [layers[0]]
    for (below, above), (start, end) in zip(pairwise(layers), pairwise(depths), strict=True):
        if missing := range(int(np.floor(start + 0.5)) + 1, int(np.floor(end + 0.5))):
            maps, step = _halfway(below.maps, above.maps), np.subtract(above.position, below.position) / (end - start)
            filled += [Layer(source=None, position=below.position + step * (at - start), maps=maps) for at in missing]
        filled.append(above)
    return filled


def _halfway(below: Mapping[str, np.ndarray], above: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Maps in which each label has the mean of its two areas, as the millilitres of the report assume.

    Of the pixels that change in the same way, one half follows each slice, so that findings stay inside the lungs.
    """
    mixed, other = np.array(list(below.values())), np.array(list(above.values()))
    rows, columns = np.nonzero((mixed != other).any(axis=0))
    changes = np.concatenate([mixed[:, rows, columns], other[:, rows, columns]])
    order = np.lexsort(changes)
    for alike in np.split(order, np.flatnonzero(np.diff(changes[:, order]).any(axis=0)) + 1):
        half = alike[: len(alike) // 2]
        mixed[:, rows[half], columns[half]] = other[:, rows[half], columns[half]]
    return dict(zip(below, mixed, strict=True))
