"""The scan and its masks as the page's viewer holds them: axial slices, from which it cuts the other planes."""

from base64 import b64encode
from typing import Any

import numpy as np
from isal import isal_zlib
from PIL import Image

from lungseg_monai.core.colours import EFFUSION, LUNG_OUTLINE, label_colours
from lungseg_monai.core.result import LOBE_LABELS, LUNG_LABELS
from lungseg_monai.core.scan import LUNG_WINDOW
from lungseg_monai.reports.density import has_true_hu
from lungseg_monai.reports.page import Page
from lungseg_monai.reports.views import FILL_OPACITY, Views, grey_table, jpeg

MOST_BYTES = 6_500_000
"""For the slices and masks together. As text, and with the rest, that makes a page of under 10 MB."""

_KNOTS_HU, _KNOTS_GREY = (-1024, -160, 240, 1000), (0, 130, 245, 255)
"""One JPEG serves both windows: its greys are 7 HU apart in the lung, and half that in soft tissue."""

_WINDOWS = {"lung": LUNG_WINDOW, "mediastinal": (-160, 240)}
_LADDER = [(1, quality) for quality in (90, 85, 80, 72, 62)] + [
    (shrink, quality) for shrink in (1.4, 2, 2.8, 4, 8, 16) for quality in (85, 72)
]
"""From best to smallest: by how much a slice's sides are shrunk, and its JPEG quality."""

_LOBE, _FLUID = 3, 18
"""A voxel's region is its side, plus these multiples of its lobe and its effusion."""


def viewer_volume(page: Page) -> dict[str, Any]:
    """JSON values. Slices run from the feet up, and each mask is one deflated byte for each voxel."""
    views, labels = page.views, page.result.findings.labels
    indices = range(views.box[0].start, views.box[0].stop)
    greys, regions, classes, size = _fit(views, indices)
    bounds = page.measured.slice_bounds()
    hu = np.interp(np.arange(256), _KNOTS_GREY, _KNOTS_HU)
    start, result = tuple(page.start), page.result
    is_soft = result.findings.voxels[start] and not result.lungs[start] and has_true_hu(result.scan)
    return {
        "shape": [len(indices), *size[::-1]],
        "lengths": views.lengths,
        "rows": (np.arange(indices.stop)[views.crop[0]][::-1] - indices.start).tolist(),
        "depths": views.depth((bounds[:-1] + bounds[1:])[views.box[0]] / 2).round(4).tolist(),
        "start": [page.start[0] - indices.start, _place(page, 1, size[1]), _place(page, 2, size[0])],
        "captions": list(map(page.caption, indices)),
        "greys": [b64encode(grey).decode() for grey in greys],
        "regions": b64encode(regions).decode(),
        "classes": b64encode(classes).decode(),
        "window": "mediastinal" if is_soft else "lung",
        "windows": {
            name: np.interp(hu, window, (0, 255)).round().astype(int).tolist()
            for name, window in _WINDOWS.items()
            if name == "lung" or has_true_hu(result.scan)
        },
        "fluid": _FLUID,
        "regionNames": [LOBE_LABELS.get(code // _LOBE) or LUNG_LABELS.get(code % _LOBE) for code in range(_FLUID)],
        "classNames": labels,
        "classColours": label_colours(labels),
        "lungColour": LUNG_OUTLINE,
        "fluidColour": EFFUSION,
        "opacity": FILL_OPACITY,
    }


def _place(page: Page, axis: int, count: int) -> int:
    taken = np.arange(page.views.box[axis].stop)[page.views.crop[axis]]
    return min(int(np.searchsorted(taken, page.start[axis]) * count / len(taken)), count - 1)


def _fit(views: Views, indices: range) -> tuple[list[bytes], bytes, bytes, tuple[int, int]]:
    """The best rung that fits. A few slices tell which is worth trying in full."""
    table, few = grey_table(_KNOTS_HU, _KNOTS_GREY), indices[len(indices) // 12 :: -(-len(indices) // 6)]
    for shrink, quality in _LADDER:
        for part, most in ((few, 0.95 * MOST_BYTES * len(few) / len(indices)), (indices, MOST_BYTES)):
            packed = greys, regions, classes, _ = _pack(views, part, table, shrink, quality)
            if sum(map(len, (*greys, regions, classes))) > most:
                break
        else:
            return packed
    return _pack(views, indices, table, *_LADDER[-1])


def _pack(
    views: Views, indices: range, table: np.ndarray, shrink: float, quality: int
) -> tuple[list[bytes], bytes, bytes, tuple[int, int]]:
    maps = {name: found.voxels for name, found in views.result.maps.items()}
    height, width = (max(round(side / shrink), 1) for side in views.cut_axial(indices[0])(maps["lungs"]).shape)
    greys, packers = [], [isal_zlib.compressobj(1), isal_zlib.compressobj(1)]
    streams = [bytearray(), bytearray()]
    for index in indices:
        cut = views.cut_axial(index)
        grey = Image.fromarray(table.take(cut(views.result.scan.hu).view(np.uint16)))
        greys.append(jpeg(grey.resize((width, height), Image.Resampling.BILINEAR), quality=quality))
        region = cut(maps["lungs"]).copy()
        for name, multiple in (("lobes", _LOBE), ("effusion", _FLUID)):
            if name in maps:
                region += multiple * cut(maps[name])
        for mask, packer, stream in zip((region, cut(views.result.findings.voxels)), packers, streams, strict=True):
            if shrink > 1:
                mask = np.asarray(Image.fromarray(mask).resize((width, height), Image.Resampling.NEAREST))
            stream += packer.compress(mask.tobytes())
    regions, classes = (bytes(stream) + packer.flush() for packer, stream in zip(packers, streams, strict=True))
    return greys, regions, classes, (width, height)
