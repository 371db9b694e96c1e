"""Supports, ready for a few-shot network."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import Box
from lungseg_monai.core.result import LUNG_LABELS, LabelMap, ModelInfo
from lungseg_monai.core.scan import LUNG_WINDOW, Scan
from lungseg_monai.inference.checks import check_case
from lungseg_monai.inference.outlines import Outlines, read_outlines
from lungseg_monai.inference.pipeline import Device, lungs_pipeline
from lungseg_monai.transforms.crop import lung_box
from lungseg_monai.transforms.frame import Frame
from lungseg_monai.transforms.load import LoadScand


@dataclass(frozen=True, kw_only=True, eq=False)
class Shot:
    """One outlined slice as a network sees it.

    Args:
        planes: (1 + classes, rows, columns): the slice, then a soft mask for each of ``values``.
        height: from 0 at the lungs' base to 1 at their apex. A lone slice has none.
        features: what each network has made of it.
    """

    planes: torch.Tensor
    values: list[int]
    height: float | None
    features: WeakKeyDictionary = field(default_factory=WeakKeyDictionary)


@dataclass(frozen=True, kw_only=True, eq=False)
class Support:
    """A scan's outlines and their shots. Of the scan it keeps only a digest and, as bits, the lungs.

    Args:
        drawn, in_box, in_lungs: each class's outlined voxels, and how many lie in the lungs' box and in the lungs.
    """

    outlines: Outlines
    shots: list[Shot]
    drawn: Counter[int]
    in_box: Counter[int]
    in_lungs: Counter[int]
    shape: tuple[int, ...]
    digest: bytes
    lung_bits: np.ndarray
    lungs_model: ModelInfo | None

    def is_of(self, scan: Scan) -> bool:
        """By the voxels, so that the scan is known again under any name and in any format."""
        return scan.hu.shape == self.shape and _digest(scan, self.outlines.planes) == self.digest

    def lungs(self) -> LabelMap:
        either, left = np.unpackbits(self.lung_bits, axis=1, count=np.prod(self.shape)).reshape(2, *self.shape)
        return LabelMap(voxels=either + left, labels=LUNG_LABELS, model=self.lungs_model)


def _digest(scan: Scan, indices: Iterable[int]) -> bytes:
    digest = hashlib.sha256()
    for index in indices:
        digest.update(scan.hu[index].tobytes())
    return digest.digest()


def heights(scan: Scan, box: Box) -> np.ndarray | None:
    """The relative height of each slice of the lungs' box."""
    centres = scan.grid.centres(0)[box[0]]
    return (centres - centres[0]) / (centres[-1] - centres[0]) if len(centres) > 1 else None


class SupportReader:
    """Turns ``{"image": ..., "mask": ...}`` into a ``Support``, cut to the box around its lungs as a query is.

    ``image`` is a Scan or a path, read as any case is. ``mask`` is a path, or an upright array whose values
    the entry may give ``names``.
    """

    def __init__(
        self, size: Sequence[int], slab_mm: float, lungs_bundle: str | None = None, device: Device = None
    ) -> None:
        self.size, self.slab_mm = (size[0], size[1]), slab_mm
        self.lungs_bundle, self.device = lungs_bundle, device

    def __call__(self, entry: Mapping[str, Any]) -> Support:
        case = check_case(LoadScand()(entry))
        scan, outlines = case["scan"], read_outlines(case["mask"], case["scan"], case.get("names"))
        given = {"lungs": LabelMap(voxels=case["lungs"], labels=LUNG_LABELS, origin="file")} if "lungs" in case else {}
        found = lungs_pipeline(self.lungs_bundle, self.device)(scan, given).maps["lungs"]
        lungs = found.voxels
        box = lung_box(lungs)
        inside = {z: plane[box[1:]] for z, plane in outlines.planes.items() if box[0].start <= z < box[0].stop}
        return Support(
            outlines=outlines,
            shots=[self._shot(scan, box, z, plane) for z, plane in inside.items() if plane.any()],
            drawn=_count(outlines.planes.values()),
            in_box=_count(inside.values()),
            in_lungs=_count(plane[lungs[z] > 0] for z, plane in outlines.planes.items()),
            shape=scan.hu.shape,
            digest=_digest(scan, outlines.planes),
            lung_bits=np.stack([np.packbits(lungs), np.packbits(lungs == 2)]),
            lungs_model=found.model,
        )

    def _shot(self, scan: Scan, box: Box, z: int, labels: np.ndarray) -> Shot:
        centres = scan.grid.centres(0)
        near = np.flatnonzero(abs(centres - centres[z]) <= self.slab_mm / 2 * scan.grid.measured)
        slab = self._frame((slice(near[0], near[-1] + 1), *box[1:]))
        flat = self._frame((slice(0, 1), slice(None), slice(None)))
        values = np.unique(labels[labels > 0]).tolist()
        planes = [slab.sample(scan.hu, limits=LUNG_WINDOW), *(flat.sample(labels[None] == value) for value in values)]
        levels = heights(scan, box)
        return Shot(
            planes=torch.cat(planes), values=values, height=None if levels is None else levels[z - box[0].start]
        )

    def _frame(self, box: Box) -> Frame:
        """The mean of the box's slices as one slab."""
        count = box[0].stop - box[0].start
        return Frame(box=box, size=self.size, weights=np.full((1, count), 1 / count), places=np.zeros(count))


def _count(planes: Iterable[np.ndarray]) -> Counter[int]:
    counts = sum((np.bincount(plane[plane > 0], minlength=256) for plane in planes), np.zeros(256, int))
    return Counter({int(value): int(counts[value]) for value in np.flatnonzero(counts)})


def class_names(supports: Sequence[Support]) -> dict[int, str]:
    """Every class, by rising value. A value means one class in all supports."""
    names: dict[int, str] = {}
    for outlines in (support.outlines for support in supports):
        for value in outlines.names.keys() & outlines.values:
            if names.setdefault(value, outlines.names[value]) != outlines.names[value]:
                raise InputError(
                    f"{outlines.name}: calls label {value} {outlines.names[value]!r}, but another support calls it "
                    f"{names[value]!r}; give each class the same number and name in all supports."
                )
    values = sorted({value for support in supports for value in support.outlines.values})
    unique = {value: name for value, name in names.items() if name and list(names.values()).count(name) == 1}
    return {value: unique.get(value, f"label {value}") for value in values}
