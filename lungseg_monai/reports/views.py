"""Still pictures of a result, axial and coronal, cropped to the lungs and with square pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from lungseg_monai.core.colours import EFFUSION, LUNG_OUTLINE, label_colours
from lungseg_monai.core.grid import box_of
from lungseg_monai.core.result import Result
from lungseg_monai.core.scan import LUNG_WINDOW
from lungseg_monai.reports.measurements import SIDES, ZONES, Measurements

FILL_OPACITY = 80
_MARGIN = 0.07
_LONGEST_SIDE = (480, 640)
_OUTLINE, _ZONE_LINE, _EFFUSION, _FIRST_CLASS = 1, 2, 3, 5
"""Palette entries of an overlay. The effusion and each class have two: the fill, then the edge."""

Cut = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class View:
    """A grey picture, and a palette picture of the same size to lay over it."""

    grey: Image.Image
    overlay: Image.Image

    @cached_property
    def blend(self) -> Image.Image:
        blend, overlay = self.grey.convert("RGB"), self.overlay.convert("RGBA")
        blend.paste(overlay, mask=overlay)
        return blend

    @cached_property
    def blended_jpeg(self) -> bytes:
        return jpeg(self.blend, quality=85, subsampling=0)


class Views:
    """
    Attributes:
        box: the lungs and any effusion or few-shot's mask, with a margin.
        crop: for each axis, an index that takes evenly spaced voxels in the box.
        lengths: the box's sides in mm.
    """

    def __init__(self, result: Result, measured: Measurements) -> None:
        self.result, self._measured = result, measured
        outside = result.maps.get("effusion") or result.maps.get("mask")
        fluid = outside and box_of(outside.voxels)
        self.box, self.crop, self.lengths = zip(
            *map(self._span, range(3), fluid or measured.box, strict=False), strict=True
        )
        self._window = grey_table(LUNG_WINDOW, (0, 255))
        self._fills = np.zeros(256, np.uint8)
        self._palette = [0, 0, 0, 0, *LUNG_OUTLINE, 255, 255, 255, 255, 255, *EFFUSION, FILL_OPACITY, *EFFUSION, 255]
        for index, (value, colour) in enumerate(label_colours(result.findings.labels).items()):
            self._fills[value] = min(_FIRST_CLASS + 2 * index, 253)
            self._palette += [*colour, FILL_OPACITY, *colour, 255]

    def _span(self, axis: int, fluid: slice) -> tuple[slice, Any, float]:
        lungs, widths = self._measured.box[axis], self._measured.grid.widths(axis)
        margin = round(_MARGIN * (lungs.stop - lungs.start))
        start = max(min(lungs.start, fluid.start) - margin, 0)
        box = slice(start, min(max(lungs.stop, fluid.stop) + margin, len(widths)))
        ends = np.cumsum(widths[box])
        if np.ptp(widths) < 1e-3:
            return box, box, float(ends[-1])
        places = (np.arange(_LONGEST_SIDE[1]) + 0.5) / _LONGEST_SIDE[1] * ends[-1]
        return box, start + np.searchsorted(ends, places), float(ends[-1])

    def depth(self, heights: np.ndarray) -> np.ndarray:
        """Where heights in mm lie in the coronal view: 0 at its top and 1 at its bottom."""
        return 1 - (heights - self._measured.slice_bounds()[self.box[0].start]) / self.lengths[0]

    def cut_axial(self, index: int) -> Cut:
        return lambda array: array[index][self.crop[1]][:, self.crop[2]]

    def axial(self, index: int) -> View:
        grey, _, codes = self._section(self.cut_axial(index), self.lengths[1])
        return View(grey, self._overlay(codes))

    def coronal(self, row: int, *, zones: bool) -> View:
        grey, lungs, codes = self._section(lambda a: a[:, row][self.crop[0]][::-1, self.crop[2]], self.lengths[0])
        dashes = np.arange(grey.width) % 10 < 6
        for side in range(len(SIDES) * zones):
            for depth in self.depth(self._measured.borders(len(ZONES), side)[1:-1]):
                line = int(np.clip(depth * grey.height, 0, grey.height - 1))
                codes[line, dashes & (lungs[line] == side + 1)] = _ZONE_LINE
        return View(grey, self._overlay(codes))

    def _section(self, cut: Cut, height_mm: float) -> tuple[Image.Image, np.ndarray, np.ndarray]:
        """The grey picture, lung mask and palette entries of a plane."""
        hu = cut(self.result.scan.hu)
        lengths = np.array([self.lengths[2], height_mm])
        longest = np.clip(lengths.max() * (hu.shape[::-1] / lengths).max(), *_LONGEST_SIDE)
        width, height = (max(round(side), 1) for side in longest * lengths / lengths.max())
        grey = Image.fromarray(self._window.take(hu.view(np.uint16))).resize((width, height), Image.Resampling.BILINEAR)
        masks = {
            name: np.asarray(Image.fromarray(cut(found.voxels)).resize(grey.size, Image.Resampling.NEAREST))
            for name, found in self.result.maps.items()
        }
        found = masks["infection" if "infection" in masks else "mask"]
        codes = self._fills.take(found)
        codes += _edges(found)
        if "effusion" in masks:
            np.copyto(codes, _edges(masks["effusion"]) + np.uint8(_EFFUSION), where=masks["effusion"] > 0)
        codes[_edges(masks["lungs"] + 3 * masks.get("lobes", np.uint8(0)))] = _OUTLINE
        return grey, masks["lungs"], codes

    def _overlay(self, codes: np.ndarray) -> Image.Image:
        overlay = Image.fromarray(codes)
        overlay.putpalette(self._palette[: 4 * 256], "RGBA")
        return overlay


def grey_table(hu: tuple[int, ...], greys: tuple[int, ...]) -> np.ndarray:
    """The grey of each int16 value, to be indexed by its bits as uint16."""
    return np.interp(np.arange(2**16, dtype=np.uint16).view(np.int16), hu, greys).round().astype(np.uint8)


def jpeg(image: Image.Image, **options: Any) -> bytes:
    buffer = BytesIO()
    image.save(buffer, "JPEG", **options)
    return buffer.getvalue()


def _edges(mask: np.ndarray) -> np.ndarray:
    """The labelled pixels that have a neighbour with another value."""
    edges = np.zeros(mask.shape, bool)
    down, across = mask[1:] != mask[:-1], mask[:, 1:] != mask[:, :-1]
    edges[1:] = down
    edges[:-1] |= down
    edges[:, 1:] |= across
    edges[:, :-1] |= across
    return edges & (mask > 0)
