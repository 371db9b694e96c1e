"""DICOM as bytes, in explicit VR little endian and UTF-8, for the parts of a result that repeat hundreds of times.

pydicom takes most of a second to build and write those as data sets. It still encodes whatever is said only once.
"""

import struct
from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path

from isal import isal_zlib
from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.encaps import itemize_fragment
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element, write_file_meta_info
from pydicom.tag import Tag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

_PREAMBLE = bytes(128) + b"DICM"


def head(keyword: str | int, length: int, kind: str | None = None) -> bytes:
    """What stands before a value of that length. ``kind`` is its VR, where the standard allows several."""
    start, layout = _start(keyword, kind)
    return start + layout.pack(length)


@cache
def _start(keyword: str | int, kind: str | None) -> tuple[bytes, struct.Struct]:
    tag = Tag(keyword)
    kind = kind or dictionary_VR(tag)
    layout = struct.Struct("<xxL" if kind in EXPLICIT_VR_LENGTH_32 else "<H")
    return struct.pack("<2H2s", tag.group, tag.element, kind.encode()), layout


def element(keyword: str, value: bytes | str) -> bytes:
    """Text must be valid already, and ASCII."""
    if isinstance(value, str):
        value = value.encode("ascii") + (b"\0" if keyword.endswith("UID") else b" ") * (len(value) % 2)
    return head(keyword, len(value)) + value


def sequence(keyword: str | int, *items: bytes) -> bytes:
    """Each item is its elements, joined in the order of their tags."""
    value = b"".join(map(itemize_fragment, items))
    return head(keyword, len(value)) + value


def set_items(dataset: Dataset, keyword: str, items: Iterable[bytes]) -> None:
    """Give a data set a sequence of encoded items, which ``encode`` takes as they are."""
    tag, value = Tag(keyword), b"".join(map(itemize_fragment, items))
    dataset[tag] = RawDataElement(tag, "SQ", len(value), value, 0, False, True)


def encode(dataset: Dataset) -> bytes:
    buffer = _buffer()
    for found in dataset.elements():
        if found.VR == "SQ" and not isinstance(found, RawDataElement):
            buffer.write(sequence(int(found.tag), *map(encode, found.value)))
        else:
            write_data_element(buffer, found, "UTF8")
    return buffer.getvalue()


def save(dataset: Dataset, path: Path, *, tail: Iterable[bytes] = (), deflate: bool = False) -> None:
    """Write a file, with ``tail`` after the data set's last element."""
    meta, pieces = _buffer(), chain([encode(dataset)], tail)
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian if deflate else uid.ExplicitVRLittleEndian
    write_file_meta_info(meta, dataset.file_meta)
    with path.open("wb") as file:
        file.write(_PREAMBLE + meta.getvalue())
        if deflate:
            packer = isal_zlib.compressobj(wbits=-isal_zlib.MAX_WBITS)
            file.writelines(map(packer.compress, pieces))
            file.write(packer.flush())
            file.write(bytes(file.tell() % 2))
        else:
            file.writelines(pieces)


def _buffer() -> DicomBytesIO:
    buffer = DicomBytesIO()
    buffer.is_little_endian, buffer.is_implicit_VR = True, False
    return buffer
