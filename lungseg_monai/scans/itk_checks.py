"""What ITK does not check in NRRD and MetaImage files: it reads damaged or missing voxels without an error."""

import re
import zlib
from pathlib import Path

from lungseg_monai.errors import InputError
from lungseg_monai.scans.files import File, reading, split_extension

_DATA_FILE = re.compile(rb"^(?:ElementDataFile *=|data ?file:) *(.+?)\s*?\n", re.MULTILINE)
_DEFLATED = re.compile(rb"^(?:CompressedData *= *[Tt1]|encoding: *gz)", re.MULTILINE)
_CHUNK = 2**20


def data_files(file: File) -> list[File]:
    """The file that a detached header (.mhd, .nhdr) keeps its voxels in, if that lies beside it."""
    if split_extension(file.name)[1] not in (".mhd", ".nhdr"):
        return []
    try:
        with reading(file, "a header"):
            name = _data_name(text_header(file))
    except InputError:
        return []
    return [file.sibling(name)] if name and Path(name).name == name else []


def text_header(file: File) -> bytes:
    """The lines before the voxels."""
    with file.open() as stream:
        start = stream.read(_CHUNK) + b"\n"
    end = re.search(rb"\r?\n\r?\n", start) if start.startswith(b"NRRD") else _DATA_FILE.search(start)
    if end is None:
        raise EOFError("its header has no end")
    return start[: end.end()]


def check_voxels(file: File, path: Path, header: bytes, plain_bytes: int) -> None:
    """Raise unless all the voxels of ``file``, which is on disk at ``path``, are there and pass any checksum."""
    name = _data_name(header)
    if name and (name.startswith("LIST") or "%" in name):
        raise InputError(f"{file}: keeps each slice in a file of its own. Save it as one .nrrd or .mha file.")
    data, start = (path.parent / name, 0) if name else (path, len(header))
    if not data.is_file():
        raise InputError(f"{file}: its voxels are in {name}, which is missing. Copy that file too.")
    if not _DEFLATED.search(header):
        if not header.startswith(b"NRRD") and data.stat().st_size - start < plain_bytes:
            raise EOFError("it ends before its last slice")
        return
    with data.open("rb") as stream:
        stream.seek(start)
        inflater, size = zlib.decompressobj(wbits=32 + 15), 0  # With a zlib or a gzip header.
        while not inflater.eof and size <= plain_bytes:
            packed = inflater.unconsumed_tail or stream.read(_CHUNK)
            plain = inflater.decompress(packed, _CHUNK)
            if not packed and not plain:
                break
            size += len(plain)
    if size != plain_bytes or not inflater.eof:
        raise EOFError("its compressed voxels do not fit its size")


def _data_name(header: bytes) -> str | None:
    match = _DATA_FILE.search(header)
    return match[1].decode().removeprefix("./") if match and match[1].upper() != b"LOCAL" else None
