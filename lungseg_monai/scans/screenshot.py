"""Finds the slice in a picture that has a frame round it: a border, a figure's margins, or a viewer's panels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import Scan

Box = tuple[slice, slice]

_EVEN_HU = 45  # a line of a frame varies by less, even after JPEG
_DARK_HU = -750
_LEAST_SIDE = 24  # pixels
_MARGIN = 0.12  # of the body's size


def _runs(flags: np.ndarray) -> list[list[int]]:
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


def _area(box: Box) -> int:
    return (box[0].stop - box[0].start) * (box[1].stop - box[1].start)


def _blocks(hu: np.ndarray, box: Box) -> Iterator[Box]:
    """What is left when a box is cut along its even rows and columns, again and again. Letters are too small."""
    pending = [box]
    while pending:
        box = pending.pop()
        for axis in (0, 1):
            start, runs = box[axis].start, _runs(np.ptp(hu[box], axis=1 - axis) > _EVEN_HU)
            if runs != [[0, box[axis].stop - start]]:
                parts = [slice(start + first, start + last) for first, last in runs if last - first >= _LEAST_SIDE]
                pending += [(box[0], part) if axis else (part, box[1]) for part in parts]
                break
        else:
            yield box


def _with_air(hu: np.ndarray, box: Box) -> Box:
    """The box with a margin of whatever air is around it."""
    for axis in (0, 1):
        dark = (hu[box[0]] if axis else hu[:, box[1]]).max(axis=1 - axis) < _DARK_HU
        start, stop = box[axis].start, box[axis].stop
        reach = round(_MARGIN * (stop - start))
        before, after = (int(lines[:reach].cumprod().sum()) for lines in (dark[:start][::-1], dark[stop:]))
        wider = slice(start - before, stop + after)
        box = (box[0], wider) if axis else (wider, box[1])
    return box


def _is_framed(hu: np.ndarray, box: Box) -> bool:
    """A slice on its own fills much of its picture, and has only air and the table around it."""
    around = hu > _DARK_HU
    around[box] = False
    bars = [np.count_nonzero(around.mean(axis=axis) > 0.9) > 4 for axis in (0, 1)]
    return bool(_area(box) < 0.3 * hu.size or around.mean() > 0.04 or any(bars))


def without_frame(scan: Scan) -> Scan:
    """A picture's scan, cut down to the slice in it. What is written from it still has the whole picture's size."""
    hu = scan.hu[0].astype(np.int32)
    blocks = sorted(_blocks(hu, (slice(0, hu.shape[0]), slice(0, hu.shape[1]))), key=_area, reverse=True)
    if not blocks or _area(blocks[0]) < 0.01 * hu.size:
        raise InputError(f"{scan.name}: holds no CT slice, only text, lines or even areas; give an axial chest slice.")
    filled = [np.count_nonzero(hu[box] > _DARK_HU) for box in blocks]
    first, *others = (blocks[at] for at in np.argsort(filled, kind="stable")[::-1])
    if others and sorted(filled)[-2] > 0.5 * max(filled):
        raise InputError(f"{scan.name}: shows several pictures side by side; save each slice as a picture of its own.")
    box = _with_air(hu, first)
    if not _is_framed(hu, box):
        return scan
    inside = np.zeros(scan.hu.shape, bool)
    inside[0][box] = True
    x, y, z = (slice(int(at.min()), int(at.max()) + 1) for at in scan.grid.to_stored(inside).nonzero())
    warning = (
        f"Only columns {x.start} to {x.stop - 1} and rows {y.start} to {y.stop - 1} of the picture were measured. "
        "The rest was taken for a frame."
    )
    return scan.on(replace(scan.grid, region=(x, y, z)), warning)
