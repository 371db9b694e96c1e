"""One DICOM file without its pixels."""

import io
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag

from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.files import File, reading

# pydicom warns of each value that breaks the standard, as real files do, and quotes it, be it the patient's name.
warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")

_SOP_CLASS, _PATIENT_ID, _STUDY_UID, _PIXEL_DATA = 0x00080016, 0x00100020, 0x0020000D, 0x7FE00010
_START_BYTES = 2**15
_PLAIN_KINDS = {"CS", "DS", "IS", "UI", "US"}
"""VRs whose meaning depends on no other tag, such as the character set."""
_SYNTAX_BY_ENCODING = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


@dataclass(frozen=True, eq=False)
class Header:
    """
    Args:
        pixels_at: where the pixel data's value begins in the file, or None if there is none.
        pixel_bytes: its length, as the file states it.
    """

    file: File
    dataset: Dataset
    pixels_at: int | None = None
    pixel_bytes: int = 0

    @property
    def syntax(self) -> uid.UID:
        return self.dataset.file_meta.TransferSyntaxUID

    @cached_property
    def sop_class(self) -> uid.UID:
        return uid.UID(text(self.dataset, "SOPClassUID") or text(self.dataset.file_meta, "MediaStorageSOPClassUID"))

    @cached_property
    def modality(self) -> str:
        return text(self.dataset, "Modality").upper() or ("CT" if self.has_ct_class else "")

    @property
    def has_ct_class(self) -> bool:
        return self.sop_class in (
            uid.CTImageStorage,
            uid.EnhancedCTImageStorage,
            uid.LegacyConvertedEnhancedCTImageStorage,
        )


def _value(dataset: Dataset, keyword: str) -> Any:
    """pydicom converts a value when it is first asked for. One that it cannot convert is as good as missing."""
    try:
        tag, kind = _entry(keyword)
        found = dataset.get_item(tag)
        if isinstance(found, RawDataElement) and kind in _PLAIN_KINDS and found.VR in (kind, None):
            return _converted(found._replace(value_tell=0))
        return None if found is None else dataset[tag].value
    except Exception:
        return None


@lru_cache
def _entry(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)


@lru_cache
def _converted(element: RawDataElement) -> Any:
    """Most values are the same in every slice of a series, and converting them takes longer than reading them."""
    return convert_raw_data_element(element).value


def text(dataset: Dataset, keyword: str) -> str:
    """A tag as one printable line, with its values parted by spaces. Empty if it is missing."""
    value = _value(dataset, keyword)
    line = " ".join(map(str, value)) if isinstance(value, MultiValue) else "" if value is None else str(value)
    return line.strip() if line.isprintable() else "".join(c if c.isprintable() else " " for c in line).strip()


def numbers(dataset: Dataset, keyword: str, count: int) -> np.ndarray | None:
    """A tag's values, or None unless it holds ``count`` finite numbers, be they stored as numbers or as text."""
    value = _value(dataset, keyword)
    first = value[0] if isinstance(value, MultiValue) and value else value
    try:
        values = np.array(_words(text(dataset, keyword)) if isinstance(first, str) else value, dtype=float).ravel()
    except TypeError, ValueError:
        return None
    return values if values.size == count and np.isfinite(values).all() else None


def _words(line: str) -> list[str]:
    """The numbers in a line. A lone comma in a word without a point is a decimal one; other commas part numbers."""
    words = (word.strip(",") for word in re.findall(r"[^\s\\;\[\]()']+", line))
    fixed = (word.replace(",", ".") if word.count(",") == 1 and "." not in word else word for word in words)
    return [part for word in fixed for part in word.split(",") if part]


def number(dataset: Dataset, keyword: str, default: Any = None) -> Any:
    values = numbers(dataset, keyword, 1)
    return default if values is None else float(values[0])


def identify(file: File) -> tuple[str, str] | None:
    """A file's patient ID and study UID, from as little of it as will do.

    Both are empty for a file that looks like DICOM, by name or content, and does not say. None for any other file.
    """
    claims = True  # A file that will not open may be a slice.
    with suppress(Exception):  # Whatever is wrong with it, read_header will say.
        start = _start(file)
        claims = file.format == "dicom" or start[128:132] == b"DICM"
        if _begins_as_dicom(start):
            dataset, end, _ = _parse(file, start, _STUDY_UID + 1, only=[_SOP_CLASS, _PATIENT_ID, _STUDY_UID])
            if dataset.file_meta.get("MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
                return None
            if end is not None and (claims or "SOPClassUID" in dataset):  # With no end, half of a UID may be lost.
                return text(dataset, "PatientID"), text(dataset, "StudyInstanceUID")
    return ("", "") if claims else None


def read_header(file: File) -> Header | None:
    """None for a file that only has a DICOM extension. Raises InputError for a DICOM file that is damaged."""
    with reading(file, "DICOM"):
        start = _start(file)
        if not _begins_as_dicom(start):
            if any(start):
                return None
            raise EOFError("it ends before its header")
        dataset, pixels_at, pixel_bytes = _parse(file, start, _PIXEL_DATA)
        if "TransferSyntaxUID" not in dataset.file_meta:
            dataset.file_meta.TransferSyntaxUID = _SYNTAX_BY_ENCODING[dataset.original_encoding]  # type: ignore[index]
        header = Header(file, dataset, pixels_at if "Rows" in dataset else None, pixel_bytes)
        if header.pixels_at is None and (header.has_ct_class or "Modality" not in dataset):
            raise InputError(f"{file}: ends before its pixels, so it is cut off. Copy or export it again.")
        return header


def _start(file: File) -> bytes:
    with file.open() as stream:
        return stream.read(_START_BYTES)


def _begins_as_dicom(start: bytes) -> bool:
    """Old exports have no preamble, and begin with a tag of group 2 or 8."""
    return start[128:132] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and len(start) > 132)


def _parse(file: File, start: bytes, until: int, only: Any = None) -> tuple[Dataset, int | None, int]:
    """The elements before the tag ``until``; then where the next one's value begins, if there is one, and its length.

    Most headers lie within ``start``. Parsing them there saves a system call, and so a wait for the GIL, for each tag.
    """
    if len(start) < _START_BYTES:
        return _parse_stream(io.BytesIO(start), until, only)
    with suppress(Exception):
        if (parsed := _parse_stream(io.BytesIO(start), until, only))[1] is not None:
            return parsed
    with file.open() as stream:
        return _parse_stream(stream, until, only)


def _parse_stream(stream: Any, until: int, only: Any) -> tuple[Dataset, int | None, int]:
    stop: tuple[int | None, int] = None, 0

    def reached(tag: int, _vr: str | None, length: int) -> bool:
        nonlocal stop
        if int(tag) >= until:
            stop = stream.tell(), length
        return stop[0] is not None

    dataset = read_partial(stream, stop_when=reached, force=True, specific_tags=only)
    dataset.buffer = None
    return dataset, *stop
