"""The record, inside a case's folder, of what made its files. It tells our files from the user's."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from lungseg_monai.core.files import checksum

RECEIPT = ".lungseg-case.json"
REPORT = "report.json"
FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """
    Args:
        name: the case's folder.
        owner: a digest of the command and of which input this is.
        recipe: a digest of the input's state, the options and the models.
        files: the SHA-256 of each file, once they are written.
        reason: for a failed case, why.
    """

    name: str
    owner: str
    recipe: str
    input: str
    files: dict[str, str] = field(default_factory=dict)
    reason: str = ""
    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, path: Path) -> "Receipt | None":
        """None if there is none that this version understands."""
        try:
            receipt = cls(**json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        return receipt if receipt.format_version == FORMAT_VERSION else None

    @classmethod
    def of(cls, folder: Path) -> "Receipt | None":
        """None if the folder is not ours. A result that the user has copied or renamed is theirs."""
        receipt = cls.load(folder / RECEIPT)
        return receipt if receipt is not None and receipt.name == folder.name else None

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="ascii")
        flush(path)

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
