"""Files that appear whole or not at all, and their checksums."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes ``path`` if the block ends well, and is removed if not."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.partial.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def new_folder(parent: Path) -> Path:
    """A folder with a name of its own, and the permissions of any other in ``parent``.

    That of ``tempfile.mkdtemp`` is private. On Windows so is all that is made in it, even once it has moved out.
    """
    folder = parent / uuid.uuid4().hex[:12]
    folder.mkdir()
    return folder


@contextmanager
def drafting(parent: Path) -> Iterator[Path]:
    """A ``new_folder`` for files that will move out of it. It goes when the block ends."""
    folder = new_folder(parent)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def checksum(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
