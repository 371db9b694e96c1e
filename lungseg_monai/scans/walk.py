"""The files below a folder or in a zip that may hold scans."""

import os
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.files import File, open_zip, reading
from lungseg_monai.scans.limits import MAX_FILE_BYTES

RESULT_MARKER = ".lungseg-case.json"
"""A folder that holds this is one of our results, and no input."""


def walk_folder(root: Path) -> Iterator[File]:
    """In a fixed order, through links, without hidden files. A folder that cannot be listed is given as a file."""
    seen = set()
    pending = [root]
    while pending:
        folder = pending.pop()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            yield File(folder)
            continue
        if folder != root and any(entry.name == RESULT_MARKER for entry in entries):
            continue
        entries = [entry for entry in entries if not _hidden(entry.name)]
        for entry in entries:
            file = File(folder / entry.name)
            if os.path.isfile(entry) or (file.format and not os.path.exists(entry)):  # A broken link is a lost scan.
                yield file
        pending += [folder / entry.name for entry in reversed(entries) if os.path.isdir(entry)]


def walk_zip(path: Path) -> list[File]:
    """Nothing is unpacked, and the sizes come from the zip's directory."""
    with reading(path, "a zip"):
        entries = [entry for entry in open_zip(path).infolist() if not entry.is_dir()]
    for entry in entries:
        if entry.flag_bits & 1:
            raise InputError(f"{path}: is locked with a password. Unpack it, and give the folder.")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
            raise InputError(f"{path}: is packed by a method that cannot be read. Unpack it, and give the folder.")
        if entry.file_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path}: holds a file of {entry.file_size / 2**30:.0f} GiB, past the limit of "
                f"{MAX_FILE_BYTES / 2**30:.0f} GiB. Crop the scan to the chest, or use thicker slices."
            )
    members = {entry.filename: PurePosixPath(entry.filename) for entry in entries}
    results = {member.parent for member in members.values() if member.name == RESULT_MARKER}
    return [
        File(path, name)
        for name, member in sorted(members.items())
        if member.parent not in results and not any(map(_hidden, member.parts))
    ]


def _hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found")
