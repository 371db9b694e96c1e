"""Small pictures of a case, for the pages that show many cases: a thumbnail, and the same few levels of every scan."""

from pathlib import Path

import numpy as np
from PIL import Image

from lungseg_monai.core.colours import LUNG_OUTLINE, label_colours
from lungseg_monai.core.result import Result
from lungseg_monai.core.scan import LUNG_WINDOW

THUMBNAIL = "thumbnail.jpg"
LEVELS_FILE = "levels.jpg"
LEVELS = (0.15, 0.3, 0.45, 0.6, 0.75)
"""Shares of the lungs' height, from the apex down. Their slices stand one under another, and are all of one size."""

_LEVEL_SIZE, _THUMBNAIL_SIZE = (384, 288), (192, 144)
_WIDTH_MM = 360
_FILL = 0.3


def write_previews(result: Result, folder: Path) -> None:
    """Levels have one scale in every case, unless the lungs would not fit. A single slice has none."""
    grid, shadow = result.scan.grid, result.lungs.max(axis=0)
    spans = [grid.centres(axis)[np.flatnonzero(shadow.max(axis=2 - axis))[[0, -1]]] for axis in (1, 2)]
    middle = [float(span.mean()) for span in spans]
    width = 1.1 * max(np.ptp(spans[0]) * _LEVEL_SIZE[0] / _LEVEL_SIZE[1], np.ptp(spans[1]), 1)

    filled = np.flatnonzero(result.lungs.max(axis=(1, 2)))
    areas = [np.count_nonzero(plane) for plane in result.findings.voxels]
    worst = int(np.argmax(areas)) if any(areas) else int(filled[len(filled) // 2])
    Image.fromarray(_slice(result, worst, middle, width, _THUMBNAIL_SIZE)).save(folder / THUMBNAIL, quality=80)
    if len(result.lungs) > 1 and "infection" in result.maps:
        heights = grid.centres(0)
        base, apex = heights[filled[[0, -1]]]
        indices = [int(abs(heights - (apex - share * (apex - base))).argmin()) for share in LEVELS]
        pictures = [_slice(result, index, middle, max(width, _WIDTH_MM), _LEVEL_SIZE) for index in indices]
        Image.fromarray(np.concatenate(pictures)).save(folder / LEVELS_FILE, quality=85, subsampling=0)


def _slice(result: Result, index: int, middle: list[float], width: float, size: tuple[int, int]) -> np.ndarray:
    """RGB, with square pixels. ``middle`` and ``width`` are in mm. It is drawn at twice the size, for smooth edges."""
    places = []
    for axis, centre, count in zip((1, 2), middle, size[::-1], strict=True):
        centres = result.scan.grid.centres(axis)
        mm = centre + (np.arange(2 * count) + 0.5 - count) * width / (2 * size[0])
        places.append(np.rint(np.interp(mm, centres, np.arange(len(centres)), left=-1, right=-1)).astype(int))
    hu, lungs, found = (
        np.pad(array[index], (0, 1), constant_values=beyond)[np.ix_(*places)]
        for array, beyond in ((result.scan.hu, LUNG_WINDOW[0]), (result.lungs, 0), (result.findings.voxels, 0))
    )
    grey = ((hu.clip(*LUNG_WINDOW) - LUNG_WINDOW[0]) * (255 / np.ptp(LUNG_WINDOW))).astype(np.uint8)
    picture = np.repeat(grey[..., None], 3, axis=2)
    picture[_rim(lungs > 0)] = LUNG_OUTLINE
    for value, colour in label_colours(result.findings.labels).items():
        inside = found == value
        picture[inside] = (1 - _FILL) * picture[inside] + _FILL * np.array(colour)
        picture[_rim(inside)] = colour
    return np.asarray(Image.fromarray(picture).reduce(2))


def _rim(mask: np.ndarray) -> np.ndarray:
    wide = np.pad(mask, 2)
    return mask & ~(wide[4:, 2:-2] & wide[:-4, 2:-2] & wide[2:-2, 4:] & wide[2:-2, :-4])
