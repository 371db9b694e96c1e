"""What a node knows of one study, as a JSON file. It holds no patient details."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from lungseg_monai.cohort.receipt import flush
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import replacing

FORMAT_VERSION = 1
STATES = ("waiting", "unsent", "failed", "done")


class Instance(NamedTuple):
    """The UIDs of one DICOM result."""

    series: str
    sop_class: str
    uid: str


@dataclass(kw_only=True)
class Delivery:
    """
    Args:
        pending: the files in the study's outbox that this destination has yet to take.
        holds: the results that it has or may have, and has not been told to withdraw.
        problem: why the last try failed.
    """

    pending: list[str] = field(default_factory=list)
    holds: list[Instance] = field(default_factory=list)
    problem: str = ""


@dataclass(kw_only=True)
class Record:
    """
    Args:
        received: when its last image came, in seconds since 1970.
        waiting: whether images have come since it was last measured.
        attempts: how often measuring has begun since it last ended.
        folder: the name of its case folder, once it has one.
        revision: how many results it has had.
        basis: a digest of the scan, options and models behind the present result.
        sources: the names of that scan's images.
        results: that result's DICOM files.
        outbox: the name of the folder with the files to send.
    """

    case: str
    caller: str = ""
    received: float = 0
    waiting: bool = False
    attempts: int = 0
    failure: str = ""
    note: str = ""
    folder: str = ""
    revision: int = 0
    basis: str = ""
    sources: list[str] = field(default_factory=list)
    results: dict[str, Instance] = field(default_factory=dict)
    outbox: str = ""
    deliveries: dict[str, Delivery] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @property
    def unsent(self) -> dict[str, Delivery]:
        return {destination: one for destination, one in self.deliveries.items() if one.pending}

    @property
    def state(self) -> str:
        return "waiting" if self.waiting else "unsent" if self.unsent else "failed" if self.failure else "done"

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            fields = json.loads(path.read_bytes())
            if fields["format_version"] != FORMAT_VERSION:
                raise InputError(f"{path}: was written by a later lungseg-monai. Upgrade, or use another output.")
            record = cls(**fields)
            record.results = {name: Instance(*uids) for name, uids in fields["results"].items()}
            record.deliveries = {
                destination: Delivery(**one | {"holds": [Instance(*uids) for uids in one["holds"]]})
                for destination, one in fields["deliveries"].items()
            }
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise InputError(f"{path}: is damaged. Delete it, and send that study again.") from error
        return record

    def save(self, path: Path) -> None:
        with replacing(path) as draft:
            draft.write_text(json.dumps(asdict(self)), encoding="ascii")
            flush(draft)
        flush_folder(path.parent)


def flush_folder(folder: Path) -> None:
    """Put a folder's entries on the disk. Windows has no call for it."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
