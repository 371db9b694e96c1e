"""Tells whether outlines show something that a shipped model already finds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lungseg_monai.bundle.locate import find_bundle
from lungseg_monai.core.grid import bounding_box
from lungseg_monai.core.result import LUNG_LABELS, LabelMap, ModelInfo
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.filling import Planes, spacing
from lungseg_monai.inference.locate import GUIDES
from lungseg_monai.inference.pipeline import Device, Pipeline, Stage
from lungseg_monai.inference.uncertainty import infection_probability

_ONE_LESION_MM = 40  # a nodule is up to 30 mm across
_LEAST_IN_LUNGS = 0.6
_LEAST_DICE_INFECTION, _LEAST_DICE_ANATOMY = 0.45, 0.85

Slices = slice | list[int]


@dataclass(frozen=True, kw_only=True, eq=False)
class Guide:
    """``on`` gives its probability on those slices, as uint8. It must match the outlines by ``least_dice``."""

    name: str
    on: Callable[[Slices], np.ndarray]
    model: ModelInfo | None
    least_dice: float


class Guides:
    """The lungs, lobes and infection of one scan. Their models run only once a class might be one of them."""

    def __init__(self, scan: Scan, lungs: np.ndarray, device: Device = None) -> None:
        self.scan, self.lungs, self.device = scan, lungs, device

    def matching(self, planes: Planes) -> Guide | None:
        """The guide that is most like the outlines, if any is like enough. One small lesion takes none."""
        slices = sorted(planes)
        drawn = np.stack([planes[z] for z in slices])
        if (self.lungs[slices][drawn] > 0).mean() < _LEAST_IN_LUNGS or self._is_one_lesion(slices, drawn):
            return None
        scores = {guide: _dice(guide.on(slices) > 127, drawn) for guide in self._all}
        return max((at for at in scores if scores[at] >= at.least_dice), key=scores.__getitem__, default=None)

    def _is_one_lesion(self, slices: list[int], drawn: np.ndarray) -> bool:
        (heights, sides), (along, *across) = spacing(self.scan), bounding_box(drawn)
        lengths = [np.ptp(heights[slices][along]), *(sides * [part.stop - part.start for part in across])]
        return bool(max(lengths) <= _ONE_LESION_MM)

    @cached_property
    def _all(self) -> list[Guide]:
        lobes, infection = map(find_bundle, GUIDES)
        # Unblurred, so that the outlines decide how much a slab's neighbours count.
        stages = [Stage(lobes, self.device), Stage(infection, self.device, {"smooth_mm": 0}, probabilities=True)]
        maps = Pipeline(stages, ["lungs", *GUIDES])(
            self.scan, {"lungs": LabelMap(voxels=self.lungs, labels=LUNG_LABELS)}
        ).maps
        guides = list(_infection(maps["infection"]))
        guides.append(_region("both lungs", maps["lungs"], 1, 2))
        for found in (maps[name] for name in ("lungs", "lobes") if name in maps):
            guides += [_region(name, found, value, value) for value, name in found.labels.items()]
        return guides


def _infection(found: LabelMap) -> Iterator[Guide]:
    classes = found.probabilities or {}
    for name, parts in {"infection": list(classes), **{name: [name] for name in classes}}.items():

        def on(slices: Slices, parts: list[str] = parts) -> np.ndarray:
            return infection_probability({part: classes[part][slices] for part in parts})

        yield Guide(name=name, on=on, model=found.model, least_dice=_LEAST_DICE_INFECTION)


def _region(name: str, found: LabelMap, first: int, last: int) -> Guide:
    def on(slices: Slices) -> np.ndarray:
        return ((found.voxels[slices] >= first) & (found.voxels[slices] <= last)) * np.uint8(255)

    return Guide(name=name, on=on, model=found.model, least_dice=_LEAST_DICE_ANATOMY)


def _dice(one: np.ndarray, other: np.ndarray) -> float:
    return 2 * np.count_nonzero(one & other) / (np.count_nonzero(one) + np.count_nonzero(other))
