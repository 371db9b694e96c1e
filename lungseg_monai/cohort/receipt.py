"""The record, inside a case's folder, of what made its files. It tells our files from the user's."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from lungseg_monai.core.files import checksum

RECEIPT = ".lungseg-case.json"
REPORT = "report.json"
MADE = ".made.json"
"""In a draft: the part of the receipt that only the process that read the scan knows."""
FORMAT_VERSION = 2


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """
    Args:
        name: the case's folder.
        owner: a digest of the command and of which input this is.
        recipe: a digest of the input's state, the options and the models.
        input: its path, which is left empty in an anonymous output.
        source, scan: digests of the input's files' state, and of the voxels that were read from them.
        files: the SHA-256 of each file, once they are written.
        masks: by map, the digest of the ``voxels``, the ``labels`` and the ``model`` of the last that was no edit,
            and the flat indices of a few voxels of its ``others``: the classes of infection past the first.
        given: by map, a digest of the user's file that stands in for its model.
        edits, copies: the SHA-256 of the user's files in the folder that hold an edit, and of those that hold none.
        visit: the patient's key and the study's day, from ``Secret.hide``.
        reason: for a failed case, why.
    """

    name: str
    owner: str
    recipe: str
    input: str
    source: str = ""
    scan: str = ""
    files: dict[str, str] = field(default_factory=dict)
    masks: dict[str, dict[str, Any]] = field(default_factory=dict)
    given: dict[str, str] = field(default_factory=dict)
    edits: dict[str, str] = field(default_factory=dict)
    copies: dict[str, str] = field(default_factory=dict)
    visit: dict[str, Any] | None = None
    reason: str = ""
    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, path: Path) -> Receipt | None:
        """None if there is none that this version understands."""
        try:
            receipt = cls(**json.loads(path.read_bytes()))
        except OSError, ValueError, TypeError:
            return None
        return receipt if receipt.format_version in (1, FORMAT_VERSION) else None

    @classmethod
    def of(cls, folder: Path) -> Receipt | None:
        """None if the folder is not ours. A result that the user has copied or renamed is theirs."""
        receipt = cls.load(folder / RECEIPT)
        return receipt if receipt is not None and receipt.name == folder.name else None

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="ascii")
        flush(path)

    @property
    def anonymous(self) -> bool:
        return not self.input

    def wrote(self, path: Path) -> bool:
        """Whether this is one of our files, just as we left it."""
        ours = path.name in self.files and path.is_file() and not path.is_symlink()
        return ours and checksum(path) == self.files[path.name]

    def is_whole(self, folder: Path) -> bool:
        """Whether every file is there. The user may have corrected any but the figures."""
        return all((folder / name).exists() for name in self.files) and self.wrote(folder / REPORT)


def digest(value: object) -> str:
    """The SHA-256 of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def flush(path: Path) -> None:
    """Put a file on the disk. A network drive may say only now that it is full."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
