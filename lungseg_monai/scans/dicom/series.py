"""A study's files sorted into series, and each series into one stack of parallel slices."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from pydicom import Dataset

from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.dicom.computed import computed_kind
from lungseg_monai.scans.dicom.frames import Frame, frames_of
from lungseg_monai.scans.dicom.header import Header, number, read_header, text
from lungseg_monai.scans.dicom.stacks import SAME_PLACE_MM, depths, loose_stacks, split_by_grid
from lungseg_monai.scans.files import File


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
        return float(np.ptp(depths(self.frames))) if self.placed else 0.0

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
        if kind := computed_kind(self.frames[0]):
            return kind
        if not self.placed and (len(self.frames) > 1 or number(self.dataset, "NumberOfFrames", 1) > 1):
            return f"without {self.frames[0].lacks} for its slices"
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
        headers.setdefault(_series_key(header), header)
        frames[_series_key(header)] += found
    _join_loose_slices(frames)

    by_number = defaultdict(list)
    for at in sorted(frames, key=lambda key: (key[1], str(key[0]))):
        stack = max(split_by_grid(frames[at]), key=len, default=[])
        for part in _passes(stack):
            by_number[at[1]].append((part[0].header if part else headers[at], part, len(frames[at]) - len(stack)))
    for series_number, parts in by_number.items():
        for index, (header, part, strays) in enumerate(parts):
            label = f"{series_number}{_letters(index) if len(parts) > 1 else ''}"
            study.series.append(Series(label=label, header=header, frames=part, strays=strays))
    return study


def _series_key(header: Header) -> tuple[object, ...]:
    uid = text(header.dataset, "SeriesInstanceUID")
    return uid or header.file.folder, int(number(header.dataset, "SeriesNumber", 0))


def _join_loose_slices(series: dict[tuple[object, ...], list[Frame]]) -> None:
    """Series of one slice, and perhaps copies of it, become one where they form a stack."""
    lone = [frames[0] for frames in series.values() if frames and frames[0].placed and _at_one_place(frames)]
    for stack in loose_stacks(lone):
        keys = sorted((_series_key(frame.header) for frame in stack), key=lambda key: (key[1], str(key[0])))
        series[keys[0]] = [frame for key in keys for frame in series.pop(key)]


def _at_one_place(frames: Sequence[Frame]) -> bool:
    return all(np.array_equal(frame.position, frames[0].position) for frame in frames)  # type: ignore[arg-type]


def _letters(index: int) -> str:
    return (_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("a") + index % 26)


def _by_place(frames: Sequence[Frame]) -> list[list[Frame]]:
    places: list[list[Frame]] = []
    for frame, step in zip(frames, np.diff(depths(frames), prepend=-np.inf), strict=True):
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
    along = depths(stack)
    order = np.argsort(along, kind="stable")
    passes, spans = defaultdict(list), defaultdict(list)
    for index in order:
        passes[stack[index].acquisition].append(stack[index])
        spans[stack[index].acquisition].append(along[index])
    if sum(np.ptp(span) for span in spans.values()) > 1.25 * np.ptp(along):
        return [passes[key] for key in sorted(passes)]
    return [[stack[index] for index in order]]
