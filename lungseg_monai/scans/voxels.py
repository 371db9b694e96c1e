"""The voxels of a NRRD or MetaImage file, which follow its text header or lie in a file that the header names.

They are read through Python's own streams. ITK would change the process's working folder as it loads, cannot open
every path on Windows, and takes damaged or missing voxels without an error.
"""

import math
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Literal

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.files import File, reading
from lungseg_monai.scans.volume import check_data_file

Encoding = Literal["raw", "deflated", "text"]

_DATA_FILE = re.compile(rb"^(?:ElementDataFile *=|data ?file:) *(.+?)\s*?\n", re.MULTILINE)
_CHUNK = 2**20


def text_header(file: File) -> bytes:
    """The lines before the voxels."""
    with file.open() as stream:
        start = stream.read(_CHUNK) + b"\n"
    end = re.search(rb"\r?\n\r?\n", start) if start.startswith(b"NRRD") else _DATA_FILE.search(start)
    if end is None:
        raise EOFError("its header has no end")
    return start[: end.end()]


def data_files(file: File) -> list[File]:
    """The file that a detached header (.mhd, .nhdr) keeps its voxels in."""
    if not file.name.lower().endswith((".mhd", ".nhdr")):
        return []
    try:
        with reading(file, "a header"):
            name = _data_name(text_header(file))
    except InputError:
        return []
    return [file.sibling(name)] if name else []


def read_voxels(
    file: File, header: bytes, sizes: Sequence[int], dtype: np.dtype, *, encoding: Encoding, skip: int = 0
) -> np.ndarray:
    """An array with the given sizes, whose first axis is the fastest in the file.

    Args:
        skip: the bytes before the voxels, besides the header. With -1, the voxels are the last in their file.
    """
    name = _data_name(header)
    if name and (name.startswith("LIST") or "%" in name):
        raise InputError(f"{file}: keeps each slice in a file of its own. Save it as one .nrrd or .mha file.")
    data, start = (file.sibling(name), 0) if name else (file, len(header))
    check_data_file(file, data)
    values = np.empty(math.prod(sizes), dtype)
    with data.open() as stream:
        last = skip < 0 and encoding == "raw"
        stream.seek(max(start, data.stamp()[0] - values.nbytes) if last else start + max(skip, 0))
        if encoding == "text":
            values[:] = np.fromstring(stream.read(), dtype=float, sep=" ").reshape(values.shape)
        else:
            _fill(values.view(np.uint8), _inflated(stream) if encoding == "deflated" else _plain(stream, values.nbytes))
    return values.reshape(sizes, order="F")


def _data_name(header: bytes) -> str | None:
    match = _DATA_FILE.search(header)
    return os.fsdecode(match[1]).removeprefix("./") if match and match[1].upper() != b"LOCAL" else None


def _fill(out: np.ndarray, chunks: Iterator[bytes]) -> None:
    size = 0
    for chunk in chunks:
        if size + len(chunk) > len(out):
            raise ValueError("its voxels do not fit its size")
        out[size : size + len(chunk)] = np.frombuffer(chunk, np.uint8)
        size += len(chunk)
    if size < len(out):
        raise EOFError("it ends before its last slice")


def _plain(stream: IO[bytes], size: int) -> Iterator[bytes]:
    return (stream.read(min(_CHUNK, size - done)) for done in range(0, size, _CHUNK))


def _inflated(stream: IO[bytes]) -> Iterator[bytes]:
    """To the stream's end, where its checksum is tested."""
    inflater = zlib.decompressobj(wbits=32 + 15)  # With a zlib or a gzip header.
    while not inflater.eof:
        packed = inflater.unconsumed_tail or stream.read(_CHUNK)
        plain = inflater.decompress(packed, _CHUNK)
        if not packed and not plain:
            raise EOFError("its compressed voxels have no end")
        yield plain
