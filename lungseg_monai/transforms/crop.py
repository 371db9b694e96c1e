"""A scan becomes a network's input: the slabs of the box that holds the body or the lungs."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
from monai.config import KeysCollection

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import Box, bounding_box
from lungseg_monai.core.result import LUNG_LABELS
from lungseg_monai.core.scan import LUNG_WINDOW
from lungseg_monai.transforms.frame import Frame, grown
from lungseg_monai.transforms.load import CaseTransform

_TISSUE_HU = -500
_SMALL_ADULT_MM = 280  # the width of the box around the body


def lung_box(lungs: np.ndarray) -> Box:
    return bounding_box(lungs, margin=0.03)


def body_box(hu: np.ndarray) -> Box:
    """Every slice, and the rows and columns that hold tissue. The table, cables and lettering are too thin to count."""
    _, rows, columns = hu.shape
    tissue = hu[:: max(len(hu) // 16, 1)] > _TISSUE_HU
    thick = ~grown(~tissue, (0, rows // 48, columns // 48))
    if not thick.any():
        return slice(0, len(hu)), slice(0, rows), slice(0, columns)
    return slice(0, len(hu)), *bounding_box(thick, margin=0.08)[1:]


class _Cropd(CaseTransform):
    """Turns ``scan`` into a network's input in 0..1, and records the way back as ``frame``."""

    def __init__(
        self, keys: KeysCollection, around: Literal["body", "lungs"], masks: Sequence[str], label_key: str | None
    ) -> None:
        super().__init__(keys)
        self.around, self.masks, self.label_key = around, masks, label_key

    @abstractmethod
    def frame(self, case: Mapping[str, Any], box: Box) -> Frame: ...

    def channels(self, slabs: torch.Tensor) -> list[torch.Tensor]:
        return [slabs]

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case, scan = dict(data), data["scan"]
        if case.get("cropped"):
            slices, rows, columns = scan.hu.shape
            box = (slice(0, slices), slice(0, rows), slice(0, columns))
        else:
            box = body_box(scan.hu) if self.around == "body" else lung_box(case["lungs"])
        case["frame"] = frame = self.frame(case, box)
        masks = [_sample_mask(frame, case, name) for name in self.masks]
        channels = [*self.channels(frame.sample(scan.hu, limits=LUNG_WINDOW)), *masks]
        case[self.key] = torch.stack(channels) if channels[1:] else channels[0][None]
        if self.label_key in case:
            case[self.label_key] = frame.sample_labels(case[self.label_key])[None]
        # MONAI Label reads the result's size and place from here.
        case[f"{self.key}_meta_dict"] = {"spatial_shape": scan.grid.shape, "original_affine": scan.grid.affine}
        return case


def _sample_mask(frame: Frame, case: Mapping[str, Any], name: str) -> torch.Tensor:
    sides = {side: value for value, side in LUNG_LABELS.items()}
    if name in sides:
        return frame.sample(case["lungs"], pick=lambda plane: plane == sides[name])
    return frame.sample(case[name], pick=lambda plane: plane > 0)


class CropSlabsd(_Cropd):
    """Gives a 2D or 2.5D network its input, (channels, slabs, rows, columns), from the case's ``scan``.

    Args:
        keys: where the input goes.
        around: ``lungs`` needs that key. A case marked ``cropped`` is taken whole.
        size: the slabs' rows and columns.
        slab_mm: thinner slices are averaged to this thickness.
        neighbours: the slabs below and above that each slab also gets as channels, which then run from foot to head.
        masks: further channels, each the key of an upright mask, or ``right lung`` or ``left lung``.
        label_key: a label that is cut the same way, if the case has it.
    """

    def __init__(
        self,
        keys: KeysCollection = "image",
        *,
        around: Literal["body", "lungs"],
        size: Sequence[int],
        slab_mm: float,
        neighbours: int = 0,
        masks: Sequence[str] = (),
        label_key: str | None = None,
    ) -> None:
        super().__init__(keys, around, masks, label_key)
        self.size, self.slab_mm, self.neighbours = (size[0], size[1]), slab_mm, neighbours

    def frame(self, case: Mapping[str, Any], box: Box) -> Frame:
        return Frame.around(case["scan"].grid, box, size=self.size, slab_mm=self.slab_mm)

    def channels(self, slabs: torch.Tensor) -> list[torch.Tensor]:
        steps, at = range(-self.neighbours, self.neighbours + 1), torch.arange(len(slabs))
        return [slabs[(at + step).clamp(0, len(slabs) - 1)] if step else slabs for step in steps]


class CropVolumed(_Cropd):
    """Gives a 3D network its input, (channels, slabs, rows, columns), in cubic voxels.

    Args:
        voxel_mm: the voxels' size for an adult. A child's are smaller, so that its chest looks like an adult's.
        least_slabs: a shorter volume gets black slabs at the ends where the scan cuts the lungs off. The network then
            sees a part of the lungs as it did in training, with room for the rest.

    The other arguments are those of :class:`CropSlabsd`.
    """

    def __init__(
        self,
        keys: KeysCollection = "image",
        *,
        around: Literal["body", "lungs"],
        voxel_mm: float,
        least_slabs: int = 0,
        masks: Sequence[str] = (),
        label_key: str | None = None,
    ) -> None:
        super().__init__(keys, around, masks, label_key)
        self.voxel_mm, self.least_slabs = voxel_mm, least_slabs

    def frame(self, case: Mapping[str, Any], box: Box) -> Frame:
        scan = case["scan"]
        if len(scan.hu) < 2 or not scan.grid.measured:
            raise InputError(f"{scan.name}: is one slice, or has no spacing; give this 3D model a whole scan.")
        body = box if self.around == "body" else body_box(scan.hu)
        depth, width = (scan.grid.widths(axis)[body[axis]].sum() for axis in (1, 2))
        scale = np.clip(max(width, 1.35 * depth) / _SMALL_ADULT_MM, 0.3, 1)
        frame = Frame.of_cubes(scan.grid, box, mm=self.voxel_mm * scale)
        if (room := self.least_slabs - len(frame.weights)) <= 0:
            return frame
        bottom, top = (1 + np.count_nonzero(case["lungs"][end]) if "lungs" in case else 1 for end in (0, -1))
        below = round(room * bottom / (bottom + top))
        return frame.lengthened(below, room - below)


class CropCubed(_Cropd):
    """Stretches the box around the body to a cube of ``size`` voxels a side, whatever the header says of spacing.

    The other arguments are those of :class:`CropSlabsd`.
    """

    def __init__(self, keys: KeysCollection = "image", *, size: int, label_key: str | None = None) -> None:
        super().__init__(keys, "body", (), label_key)
        self.size = size

    def frame(self, case: Mapping[str, Any], box: Box) -> Frame:
        count = box[0].stop - box[0].start
        places = (np.arange(count) + 0.5) * self.size / count - 0.5
        reach = max(self.size / count, 1)
        weights = (1 - abs(np.subtract.outer(np.arange(self.size), places)) / reach).clip(0)
        weights /= weights.sum(axis=1, keepdims=True)
        return Frame(box=box, size=(self.size, self.size), weights=weights, places=places.clip(0, self.size - 1))
