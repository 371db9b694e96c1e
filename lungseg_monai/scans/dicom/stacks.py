"""Which frames lie in one stack, whatever their UIDs say."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from lungseg_monai.scans.dicom.frames import Frame
from lungseg_monai.scans.dicom.geometry import ROUNDING_MM
from lungseg_monai.scans.dicom.header import text

SAME_PLACE_MM = 0.02


def split_by_grid(frames: Iterable[Frame]) -> list[list[Frame]]:
    stacks: list[list[Frame]] = []
    for frame in frames:
        stack = next((stack for stack in stacks if _alike(stack[0], frame)), None)
        if stack is None:
            stacks.append([frame])
        else:
            stack.append(frame)
    return stacks


def depths(frames: Sequence[Frame]) -> np.ndarray:
    """Millimetres along the first frame's normal."""
    return np.array([frame.position for frame in frames]) @ frames[0].normal


def loose_stacks(slices: Iterable[Frame]) -> list[list[Frame]]:
    """The stacks among slices that each have a UID of their own, as some anonymisers leave them.

    Such slices must agree in all that a series shares. They must also have one study and series number, or else step
    evenly along one line, which slices picked from several scans do not.
    """
    kinds = defaultdict(list)
    for frame in slices:
        if frame.placed:
            shared = ("Modality", "StudyDate", "SeriesDescription", "ImageType", "ConvolutionKernel")
            kinds[frame.thickness, *(text(frame.header.dataset, keyword) for keyword in shared)].append(frame)
    stacks = [part for kind in kinds.values() for stack in split_by_grid(kind) for part in _split_by_number(stack)]
    return [stack for stack in stacks if len(stack) > 1 and (_numbered_alike(stack) or _steps_evenly(stack))]


def _alike(first: Frame, second: Frame) -> bool:
    """Whether the two have one grid, to half a pixel at its far corner."""
    if first.size != second.size or first.placed != second.placed:
        return False
    if first.axes is None or second.axes is None:
        return True
    return bool(abs(first.axes - second.axes).max() * max(first.size) < 0.5 * abs(first.axes).max())


def _split_by_number(stack: list[Frame]) -> list[list[Frame]]:
    """By series number, unless each slice has its own of that too."""
    parts = defaultdict(list)
    for frame in stack:
        parts[text(frame.header.dataset, "SeriesNumber")].append(frame)
    return [stack] if len(parts) > 0.75 * len(stack) else list(parts.values())


def _numbered_alike(stack: Sequence[Frame]) -> bool:
    keywords = ("StudyInstanceUID", "SeriesNumber")
    first, *others = {tuple(text(frame.header.dataset, keyword) for keyword in keywords) for frame in stack}
    return all(first) and not others


def _steps_evenly(stack: Sequence[Frame]) -> bool:
    """Whether at least half of the steps from one place to the next are the same as the step before."""
    places = np.unique((depths(stack) / SAME_PLACE_MM).round(), return_index=True)[1].tolist()
    steps = np.diff([np.asarray(stack[index].position) for index in places], axis=0)
    return len(steps) > 1 and float(np.mean(abs(np.diff(steps, axis=0)).max(axis=1) < 1.5 * ROUNDING_MM)) >= 0.5
