"""A file on disk or inside a zip, and the error for one that cannot be read."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

from lungseg_monai.core.errors import InputError

FORMATS = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".hdr.gz": "nifti",
    ".hdr": "nifti",
    ".seg.nrrd": "nrrd",
    ".nrrd": "nrrd",
    ".nhdr": "nrrd",
    ".mha": "metaimage",
    ".mhd": "metaimage",
    ".png": "picture",
    ".jpg": "picture",
    ".jpeg": "picture",
    ".zip": "zip",
    ".dcm": "dicom",
    ".dicom": "dicom",
    ".ima": "dicom",
}


def split_extension(name: str) -> tuple[str, str]:
    """A file name as its stem and its extension in lower case. Other dots, as in ``1.2.840.7``, belong to the stem."""
    extension = next((known for known in FORMATS if name.lower().endswith(known)), "")
    return name[: len(name) - len(extension)], extension


@dataclass(frozen=True, slots=True)
class File:
    """The file at ``path`` or, with ``member``, that entry of the zip at ``path``."""

    path: Path
    member: str = ""

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name

    @property
    def format(self) -> str | None:
        """What the extension says. DICOM files often have none."""
        return FORMATS.get(split_extension(self.name)[1])

    @property
    def folder(self) -> File:
        """The folder, in a zip or not, or the zip that holds it."""
        return File(self.path, self.member.rpartition("/")[0]) if self.member else File(self.path.parent)

    @property
    def folders(self) -> tuple[File, ...]:
        """All that hold it, from the nearest up."""
        return _lineage(self.folder)

    def sibling(self, name: str) -> File:
        if self.member:
            return File(self.path, self.member.removesuffix(self.name) + name)
        return File(self.path.parent / name)

    def exists(self) -> bool:
        return self.member in open_zip(self.path).NameToInfo if self.member else os.path.isfile(self.path)

    def open(self) -> IO[bytes]:
        return open_zip(self.path).open(self.member) if self.member else self.path.open("rb")

    def stamp(self) -> tuple[int, int]:
        """Two numbers that change when the file does. The first is its size."""
        if self.member:
            entry = open_zip(self.path).getinfo(self.member)
            return entry.file_size, entry.CRC
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns


@lru_cache(maxsize=256)
def _lineage(folder: File) -> tuple[File, ...]:
    return (folder,) if folder.folder == folder else (folder, *_lineage(folder.folder))


def open_zip(path: Path) -> zipfile.ZipFile:
    """A shared handle: opening a zip parses its whole directory, which is too slow to do for each slice."""
    status = path.stat()
    return _open_zip(path.absolute(), status.st_size, status.st_mtime_ns, os.getpid())


@lru_cache(maxsize=2)
def _open_zip(path: Path, *_version: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


@contextmanager
def reading(file: object, as_what: str) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into one line. Parsers promise no particular exception."""
    try:
        yield
    except InputError, MemoryError, ImportError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{file}: there is no such file or folder. Check the path.") from error
    except PermissionError as error:
        raise InputError(f"{file}: you may not read it. Change its permissions, or use a copy.") from error
    except Exception as error:
        cause = " ".join(str(error).split())[-160:] or type(error).__name__
        raise InputError(
            f"{file}: cannot be read as {as_what}; it is damaged or cut off ({cause}). Copy or export it again."
        ) from error


def snap_table(mask: Path) -> Path:
    """Where ITK-SNAP's label descriptions for a mask are looked for."""
    return mask.with_name(f"{split_extension(mask.name)[0]}.itksnap.txt")
