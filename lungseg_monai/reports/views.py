"""Axial and coronal pictures of a segmentation, cropped to the lungs and with square pixels."""

from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from lungseg_monai.core.colours import LUNG_OUTLINE, label_colours
from lungseg_monai.core.result import Result
from lungseg_monai.core.scan import LUNG_WINDOW
from lungseg_monai.reports.measurements import SIDES, ZONES, Measurements

_MARGIN = 0.07
_LONGEST_SIDE = (360, 640)
_FILL_OPACITY = 80
_OUTLINE, _ZONE_LINE, _FIRST_CLASS = 1, 2, 3
"""Palette entries of an overlay. Each class has two: its fill, then its edge."""


@dataclass(frozen=True, eq=False)
class View:
    """A grey picture, and a palette picture of the same size to lay over it."""

    grey: Image.Image
    overlay: Image.Image

    def jpeg(self) -> bytes:
        return _encode(self.grey, "JPEG", quality=72)

    def overlay_png(self) -> bytes:
        return _encode(self.overlay, "PNG", compress_level=1)

    def blended_jpeg(self) -> bytes:
        blend = Image.alpha_composite(self.grey.convert("RGBA"), self.overlay.convert("RGBA"))
        return _encode(blend.convert("RGB"), "JPEG", quality=90, subsampling=0)


class Views:
    def __init__(self, result: Result, measured: Measurements) -> None:
        self._result, self._measured = result, measured
        self._crop, self._lengths = zip(*(self._span(axis) for axis in range(3)), strict=True)
        every_hu = np.arange(2**16, dtype=np.uint16).view(np.int16)
        self._window = np.interp(every_hu, LUNG_WINDOW, (0, 255)).round().astype(np.uint8)
        self._fills = np.zeros(256, np.uint8)
        self._palette = [0, 0, 0, 0, *LUNG_OUTLINE, 255, 255, 255, 255, 255]
        for index, (value, colour) in enumerate(label_colours(result.findings.labels).items()):
            self._fills[value] = _FIRST_CLASS + 2 * index
            self._palette += [*colour, _FILL_OPACITY, *colour, 255]

    def _span(self, axis: int) -> tuple[Any, float]:
        """An index that takes evenly spaced voxels around the lungs along an axis, and the length that they cover."""
        box, widths = self._measured.box[axis], self._measured.grid.widths(axis)
        margin = round(_MARGIN * (box.stop - box.start))
        start, stop = max(box.start - margin, 0), min(box.stop + margin, len(widths))
        ends = np.cumsum(widths[start:stop])
        if np.ptp(widths) < 1e-3:
            return slice(start, stop), float(ends[-1])
        places = (np.arange(_LONGEST_SIDE[1]) + 0.5) / _LONGEST_SIDE[1] * ends[-1]
        return start + np.searchsorted(ends, places), float(ends[-1])

    def depth(self, heights: np.ndarray) -> np.ndarray:
        """Where heights in mm lie in the coronal view: 0 at its top and 1 at its bottom."""
        bounds = self._measured.slice_bounds()
        return 1 - (heights - bounds[:-1][self._crop[0]][0]) / self._lengths[0]

    def axial(self, index: int) -> View:
        grey, _, codes = self._section(lambda array: array[index], down=1)
        return View(grey, self._overlay(codes))

    def coronal(self) -> View:
        """The plane that holds the most infection or, failing that, the most lung; with the zones' borders."""
        box = self._measured.box
        mask = self._result.infection if self._measured.volumes[:, :, 1:].any() else self._result.lungs
        row = box[1].start + int(np.argmax([np.count_nonzero(plane) for plane in mask[box].swapaxes(0, 1)]))
        grey, lungs, codes = self._section(lambda array: array[:, row], down=0)
        dashes = np.arange(grey.width) % 10 < 6
        for side in range(len(SIDES)):
            for depth in self.depth(self._measured.borders(len(ZONES), side)[1:-1]):
                line = int(np.clip(depth * grey.height, 0, grey.height - 1))
                codes[line, dashes & (lungs[line] == side + 1)] = _ZONE_LINE
        return View(grey, self._overlay(codes))

    def _section(self, plane_of: Any, *, down: int) -> tuple[Image.Image, np.ndarray, np.ndarray]:
        """The grey picture, lung mask and palette entries of a plane whose rows run along the axis ``down``."""

        def cut(array: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(plane_of(array)[self._crop[down]][:: 1 if down else -1, self._crop[2]])

        hu = cut(self._result.scan.hu)
        lengths = np.array([self._lengths[2], self._lengths[down]])
        longest = np.clip(lengths.max() * (hu.shape[::-1] / lengths).max(), *_LONGEST_SIDE)
        width, height = (max(round(side), 1) for side in longest * lengths / lengths.max())
        grey = Image.fromarray(self._window.take(hu.view(np.uint16))).resize((width, height), Image.Resampling.BILINEAR)
        lungs, infection = (
            np.asarray(Image.fromarray(cut(mask)).resize(grey.size, Image.Resampling.NEAREST))
            for mask in (self._result.lungs, self._result.infection)
        )
        codes = self._fills.take(infection)
        codes += _edges(infection)
        codes[_edges(lungs)] = _OUTLINE
        return grey, lungs, codes

    def _overlay(self, codes: np.ndarray) -> Image.Image:
        overlay = Image.fromarray(codes)
        overlay.putpalette(self._palette[: 4 * 256], "RGBA")
        return overlay


def _edges(mask: np.ndarray) -> np.ndarray:
    """The labelled pixels that have a neighbour with another value."""
    edges = np.zeros(mask.shape, bool)
    down, across = mask[1:] != mask[:-1], mask[:, 1:] != mask[:, :-1]
    edges[1:] = down
    edges[:-1] |= down
    edges[:, 1:] |= across
    edges[:, :-1] |= across
    return edges & (mask > 0)


def _encode(image: Image.Image, kind: str, **options: Any) -> bytes:
    buffer = BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()
