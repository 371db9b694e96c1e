"""One DICOM file without its pixels."""

import io
import struct
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue

from lungseg_monai.errors import InputError
from lungseg_monai.scans.files import File, reading

# pydicom warns of each value that breaks the standard, as real files do, and quotes it, be it the patient's name.
warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")

_PATIENT_ID, _STUDY_UID = 0x00100020, 0x0020000D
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


def text(dataset: Dataset, keyword: str) -> str:
    """A tag as one printable line, with its values parted by spaces. Empty if it is missing."""
    value = dataset.get(keyword)
    line = " ".join(map(str, value)) if isinstance(value, MultiValue) else "" if value is None else str(value)
    return line.strip() if line.isprintable() else "".join(c if c.isprintable() else " " for c in line).strip()


def numbers(dataset: Dataset, keyword: str, count: int) -> np.ndarray | None:
    """A tag's values, or None unless it holds ``count`` finite numbers."""
    try:
        values = np.array(dataset.get(keyword), dtype=float).ravel()
    except (TypeError, ValueError):
        return None
    return values if values.size == count and np.isfinite(values).all() else None


def number(dataset: Dataset, keyword: str, default: Any = None) -> Any:
    values = numbers(dataset, keyword, 1)
    return default if values is None else float(values[0])


def identify(file: File) -> tuple[str, str] | None:
    """A file's patient ID and study UID, from as little of it as will do.

    Both are empty for a file that looks like DICOM, by name or content, and does not say. None for any other file.
    """
    claims = file.format == "dicom"
    try:
        with _open(file) as stream:
            start = stream.read(132)
            claims = claims or start[128:] == b"DICM"
            if _begins_as_dicom(start):
                stream.seek(0)
                dataset = read_partial(
                    stream,  # type: ignore[arg-type]
                    stop_when=lambda tag, _vr, _length: int(tag) > _STUDY_UID,
                    force=True,
                    specific_tags=[_PATIENT_ID, _STUDY_UID, 0x00080016],  # type: ignore[list-item]
                )
                if dataset.file_meta.get("MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
                    return None
                if claims or "SOPClassUID" in dataset:
                    # A file that ends here may have lost half of its UID.
                    return (
                        (text(dataset, "PatientID"), text(dataset, "StudyInstanceUID")) if stream.read(1) else ("", "")
                    )
    except OSError:
        return "", ""
    except Exception:  # Whatever is wrong with it, read_header will say.
        pass
    return ("", "") if claims else None


def read_header(file: File) -> Header | None:
    """None for a file that only has a DICOM extension. Raises InputError for a DICOM file that is damaged."""
    with reading(file, "DICOM"), _open(file) as stream:
        start = stream.read(132)
        if not _begins_as_dicom(start):
            if any(start):
                return None
            raise EOFError("it ends before its header")
        stream.seek(0)
        dataset = dcmread(stream, stop_before_pixels=True, force=True)  # type: ignore[arg-type]
        if "TransferSyntaxUID" not in dataset.file_meta:
            dataset.file_meta.TransferSyntaxUID = _SYNTAX_BY_ENCODING[dataset.original_encoding]  # type: ignore[index]
        if dataset.file_meta.TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian:
            header = Header(file, dataset, 0 if "Rows" in dataset else None)
        else:
            header = Header(file, dataset, *_find_pixels(stream, dataset))
        dataset.buffer = None
        if header.pixels_at is None and (header.has_ct_class or "Modality" not in dataset):
            raise InputError(f"{file}: ends before its pixels, so it is cut off. Copy or export it again.")
        return header


def _open(file: File) -> IO[bytes]:
    return io.BufferedReader(file.open()) if file.member else file.open()  # type: ignore[arg-type,type-var]


def _begins_as_dicom(start: bytes) -> bool:
    """Old exports have no preamble, and begin with a tag of group 2 or 8."""
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and len(start) == 132)


def _find_pixels(stream: IO[bytes], dataset: Dataset) -> tuple[int | None, int]:
    order = "<" if dataset.original_encoding[1] else ">"
    element = stream.read(8)
    if len(element) < 8 or struct.unpack(f"{order}HH", element[:4]) != (0x7FE0, 0x0010):
        return None, 0
    length = stream.read(4) if element[4:] in (b"OB\0\0", b"OW\0\0", b"UN\0\0") else element[4:]
    return stream.tell(), struct.unpack(f"{order}L", length)[0]
