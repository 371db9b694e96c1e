"""A scan becomes a network's input: the slabs of the box that holds the body or the lungs."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
from monai.transforms import Transform
from scipy import ndimage

from lungseg_monai.core.scan import LUNG_WINDOW
from lungseg_monai.transforms.frame import Box, Frame, bounding_box

_TISSUE_HU = -500
_SMALL_ADULT_MM = 280  # the width of the box around the body


def lung_box(lungs: np.ndarray) -> Box:
    return bounding_box(lungs, margin=0.03)


def body_box(hu: np.ndarray) -> Box:
    """Every slice, and the rows and columns that hold tissue. The table, cables and lettering are too thin to count."""
    _, rows, columns = hu.shape
    tissue = hu[:: max(len(hu) // 16, 1)] > _TISSUE_HU
    thick = ndimage.minimum_filter(tissue, size=(1, rows // 48 * 2 + 1, columns // 48 * 2 + 1))
    if not thick.any():
        return slice(0, len(hu)), slice(0, rows), slice(0, columns)
    return slice(0, len(hu)), *bounding_box(thick, margin=0.08)[1:]


class CropSlabsd(Transform):
    """Turns ``scan`` into ``image``, (1, slabs, rows, columns) in 0..1, and records the way back as ``frame``.

    Args:
        around: ``lungs`` needs that key. A case marked ``cropped`` is taken whole.
        size: the slabs' rows and columns.
        slab_mm: thinner slices are averaged to this thickness.
        label_key: a label that is cut the same way, if the case has it.
    """

    def __init__(
        self, around: Literal["body", "lungs"], size: Sequence[int], slab_mm: float, label_key: str | None = None
    ) -> None:
        self.around = around
        self.size = (size[0], size[1])
        self.slab_mm = slab_mm
        self.label_key = label_key

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case = dict(data)
        scan = case["scan"]
        if case.get("cropped"):
            slices, rows, columns = scan.hu.shape
            box = (slice(0, slices), slice(0, rows), slice(0, columns))
        elif self.around == "body":
            box = body_box(scan.hu)
        else:
            box = lung_box(case["lungs"])
        case["frame"] = frame = Frame.around(scan.grid, box, size=self.size, slab_mm=self.slab_mm)
        case["image"] = frame.sample(scan.hu, limits=LUNG_WINDOW)[None]
        if self.label_key in case:
            case[self.label_key] = frame.sample_labels(case[self.label_key])[None]
        # MONAI Label reads the result's size and place from here.
        case["image_meta_dict"] = {"spatial_shape": scan.grid.shape, "original_affine": scan.grid.affine}
        return case


class CropVolumed(Transform):
    """Turns ``scan`` into ``image``, (channels, slabs, rows, columns) in cubic voxels, and records ``frame``."""

    def __init__(self, around: Literal["body", "lungs"], voxel_mm: float, label_key: str | None = None) -> None:
        self.around, self.voxel_mm, self.label_key = around, voxel_mm, label_key

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case = dict(data)
        scan = case["scan"]
        body = body_box(scan.hu)
        depth, width = (scan.grid.widths(axis)[body[axis]].sum() for axis in (1, 2))
        mm = self.voxel_mm * np.clip(max(width, 1.35 * depth) / _SMALL_ADULT_MM, 0.3, 1)
        box = body if self.around == "body" else lung_box(case["lungs"])
        case["frame"] = frame = Frame.of_cubes(scan.grid, box, mm=mm)
        sides = [frame.sample(case["lungs"] == side) for side in (1, 2)] if self.around == "lungs" else []
        case["image"] = torch.stack([frame.sample(scan.hu, limits=LUNG_WINDOW), *sides])
        if self.label_key in case:
            case[self.label_key] = frame.sample_labels(case[self.label_key])[None]
        return case
