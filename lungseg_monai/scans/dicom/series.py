"""A study's files sorted into series, and each series into one stack of parallel slices."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from pydicom import Dataset

from lungseg_monai.errors import InputError
from lungseg_monai.scans.dicom.frames import Frame, frames_of
from lungseg_monai.scans.dicom.header import Header, number, read_header, text
from lungseg_monai.scans.files import File

SAME_PLACE_MM = 0.02
_NOT_HU = {"MGML", "MG/ML", "Z_EFF", "ED", "EDW", "PCT", "OD"}
_PROJECTION = re.compile(r"(?<![A-Z])(MIP|MINIP|MAX_IP|MIN_IP|VRT)(?![A-Z])")


@dataclass(frozen=True, kw_only=True, eq=False)
class Series:
    """
    Args:
        label: what ``--series`` calls it: its number, with a letter added where numbers repeat.
        header: one of its files.
        frames: its largest set of images of one size, spacing and plane, sorted along their normal.
        strays: how many other images it has.
    """

    label: str
    header: Header
    frames: list[Frame]
    strays: int = 0

    @property
    def dataset(self) -> Dataset:
        return self.header.dataset

    @property
    def uid(self) -> str:
        return text(self.dataset, "SeriesInstanceUID")

    @property
    def description(self) -> str:
        return text(self.dataset, "SeriesDescription")

    @property
    def image_type(self) -> list[str]:
        return text(self.dataset, "ImageType").upper().split()

    @property
    def placed(self) -> bool:
        return bool(self.frames) and self.frames[0].placed

    @property
    def plane(self) -> str | None:
        return ("sagittal", "coronal", "axial")[abs(self.frames[0].normal).argmax()] if self.placed else None

    @cached_property
    def places(self) -> list[list[Frame]]:
        """The frames at each position. There is more than one where a slice is repeated."""
        return _by_place(self.frames) if self.placed else [[frame] for frame in self.frames]

    @property
    def length(self) -> float:
        """Millimetres from the first slice to the last."""
        return float(np.ptp(_depths(self.frames))) if self.placed else 0.0

    @cached_property
    def unusable(self) -> str | None:
        """Why it cannot be segmented, if it cannot."""
        if not self.frames:
            return f"{self.header.modality or 'a document'}, with no images"
        if self.header.modality != "CT":
            return f"{self.header.modality or 'of unknown modality'}, not CT"
        if {"LOCALIZER", "SCOUT", "TOPOGRAM"} & set(self.image_type):
            return "a scout"
        captured = "Secondary Capture" in self.header.sop_class.name and not self.placed
        if captured or number(self.dataset, "SamplesPerPixel", 1) != 1 or "SCREEN" in self.image_type:
            return "a screen capture or dose report"
        if _PROJECTION.search(" ".join([*self.image_type, self.description.upper()])):
            return "a projection (MIP or the like), not slices"
        if self.frames[0].unit in _NOT_HU or {"DERIVED", "PERFUSION"} <= set(self.image_type):
            return "a computed map, not Hounsfield units"
        if not self.placed and (len(self.frames) > 1 or number(self.dataset, "NumberOfFrames", 1) > 1):
            return "without the position, orientation or pixel spacing of its slices"
        return None


@dataclass(frozen=True, kw_only=True)
class Study:
    """
    Args:
        damaged: why each DICOM file that could not be read could not.
        foreign: files that have a DICOM extension and are something else.
    """

    series: list[Series] = field(default_factory=list)
    damaged: dict[File, InputError] = field(default_factory=dict)
    foreign: list[File] = field(default_factory=list)


def read_study(files: Iterable[File]) -> Study:
    study = Study()
    headers: dict[tuple[object, ...], Header] = {}
    frames: dict[tuple[object, ...], list[Frame]] = defaultdict(list)
    for file in files:
        try:
            if (header := read_header(file)) is None:
                study.foreign.append(file)
                continue
            found = frames_of(header)
        except InputError as error:
            study.damaged[file] = error
            continue
        key = (text(header.dataset, "SeriesInstanceUID") or file.folder, int(number(header.dataset, "SeriesNumber", 0)))
        headers.setdefault(key, header)
        frames[key] += found

    by_number = defaultdict(list)
    for at in sorted(headers, key=lambda key: (key[1], str(key[0]))):
        stack = max(_stacks(frames[at]), key=len, default=[])
        for part in _passes(stack):
            by_number[at[1]].append((part[0].header if part else headers[at], part, len(frames[at]) - len(stack)))
    for series_number, parts in by_number.items():
        for index, (header, part, strays) in enumerate(parts):
            label = f"{series_number}{_letters(index) if len(parts) > 1 else ''}"
            study.series.append(Series(label=label, header=header, frames=part, strays=strays))
    return study


def _letters(index: int) -> str:
    return (_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("a") + index % 26)


def _stacks(frames: Sequence[Frame]) -> list[list[Frame]]:
    stacks: list[list[Frame]] = []
    for frame in frames:
        stack = next((stack for stack in stacks if _alike(stack[0], frame)), None)
        if stack is None:
            stacks.append([frame])
        else:
            stack.append(frame)
    return stacks


def _alike(first: Frame, second: Frame) -> bool:
    """Whether the two have one grid, to half a pixel at its far corner."""
    if first.size != second.size or first.placed != second.placed:
        return False
    if first.axes is None or second.axes is None:
        return True
    return bool(abs(first.axes - second.axes).max() * max(first.size) < 0.5 * abs(first.axes).max())


def _depths(frames: Sequence[Frame]) -> np.ndarray:
    return np.array([frame.position for frame in frames]) @ frames[0].normal


def _by_place(frames: Sequence[Frame]) -> list[list[Frame]]:
    places: list[list[Frame]] = []
    for frame, step in zip(frames, np.diff(_depths(frames), prepend=-np.inf), strict=True):
        if step > SAME_PLACE_MM:
            places.append([])
        places[-1].append(frame)
    return places


def _passes(stack: list[Frame]) -> list[list[Frame]]:
    """A stack in order, split where it covers the same ground twice, as when it holds breathing in and out.

    The acquisition number alone does not tell: a scanner that steps and shoots changes it every few slices.
    """
    if not stack or not stack[0].placed:
        return [stack]
    depths = _depths(stack)
    order = np.argsort(depths, kind="stable")
    passes, spans = defaultdict(list), defaultdict(list)
    for index in order:
        passes[stack[index].acquisition].append(stack[index])
        spans[stack[index].acquisition].append(depths[index])
    if sum(np.ptp(span) for span in spans.values()) > 1.25 * np.ptp(depths):
        return [passes[key] for key in sorted(passes)]
    return [[stack[index] for index in order]]
