"""A node's own folder, ``OUT/.lungseg/node``, from which a restart takes up the work.

``received/<case>`` holds a study's images, ``records/<case>.json`` its state, ``outbox`` the results on their way, and
``scratch`` whatever is not yet whole. Every name there is a digest, so nothing that a peer sends becomes a path.
"""

import logging
import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pydicom import Dataset

from lungseg_monai.cohort.receipt import digest
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import drafting
from lungseg_monai.node.record import Record, flush_folder
from lungseg_monai.scans.dicom.header import text

logger = logging.getLogger(__name__)


def case_name(image: Dataset) -> str:
    return f"ct-{_digest(image, 'PatientID', 'StudyInstanceUID')}"


def image_name(image: Dataset) -> str:
    """An image that comes twice has one name. Two slices to which an anonymiser gave one UID have two."""
    return f"{_digest(image, 'SeriesInstanceUID')}/{_digest(image, 'SOPInstanceUID', 'ImagePositionPatient')}.dcm"


def _digest(image: Dataset, *keywords: str) -> str:
    return digest([text(image, keyword) for keyword in keywords])[:16]


class StudyTooLarge(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Arrival:
    """A study's latest image: when it came, by the monotonic clock, and the study's bytes with it."""

    at: float
    size: int


class Spool:
    """``waiting`` and ``unsent`` mirror the records. Hold ``changed`` to read them, and wait on it for news."""

    def __init__(self, output: Path) -> None:
        self.root = Path(os.path.abspath(output)) / ".lungseg" / "node"
        self.received, self.outbox, self.scratch = (self.root / name for name in ("received", "outbox", "scratch"))
        self._records = self.root / "records"
        self.changed = threading.Condition()
        self.waiting: dict[str, Arrival] = {}
        self.unsent: dict[str, set[str]] = {}
        self.closed = False

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Take the folder for this node alone, clear away what a kill left, and recall what there is to do."""
        self._records.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.root / "lock").acquire(timeout=1)
        except Timeout:
            raise InputError(f"{self.root.parents[1]}: another node works here. Stop it, or use another.") from None
        with lock:
            shutil.rmtree(self.scratch, ignore_errors=True)
            for folder in (self.received, self.outbox, self.scratch):
                folder.mkdir(mode=0o700, exist_ok=True)
            needed = set()
            for record in self.records():
                if record.waiting:
                    self.waiting[record.case] = Arrival(time.monotonic(), self._size(record.case))
                if record.unsent:
                    self.unsent[record.case] = set(record.unsent)
                    needed.add(self.outbox / record.outbox)
            for left in set(self.outbox.iterdir()) - needed:
                shutil.rmtree(left)
            yield

    def close(self) -> None:
        with self.changed:
            self.closed = True
            self.changed.notify_all()

    def is_open(self) -> bool:
        """Whether a node, in any process, works here."""
        try:
            with FileLock(self.root / "lock", timeout=0):
                return False
        except Timeout:
            return True

    def records(self) -> Iterator[Record]:
        return map(Record.load, self._records.glob("ct-*.json"))

    def record(self, case: str) -> Record:
        with self.changed:
            path = self._records / f"{case}.json"
            return Record.load(path) if path.exists() else Record(case=case)

    @contextmanager
    def editing(self, case: str) -> Iterator[Record]:
        """A record to change. It is on the disk when the block ends, and an outbox that it is done with has gone."""
        with self.changed:
            record = self.record(case)
            outbox = record.outbox
            yield record
            record.outbox = record.outbox if record.unsent else ""
            record.save(self._records / f"{case}.json")
            if outbox and outbox != record.outbox:
                shutil.rmtree(self.outbox / outbox, ignore_errors=True)
            if not record.waiting:
                self.waiting.pop(case, None)
            self.unsent.pop(case, None)
            if record.unsent:
                self.unsent[case] = set(record.unsent)
            self.changed.notify_all()

    def store(self, file: Path, image: Dataset, *, caller: str, most_bytes: float) -> None:
        """Move a flushed file from ``scratch`` to its study, which then waits. Both outlast a power cut."""
        case = case_name(image)
        path = self.received / case / image_name(image)
        with self.changed:
            size = self.waiting[case].size if case in self.waiting else self._size(case)
            size += file.stat().st_size - (path.stat().st_size if path.exists() else 0)
            if size > most_bytes:
                raise StudyTooLarge(case)
            if not path.parent.exists():
                path.parent.mkdir(parents=True)
                flush_folder(self.received / case)
                flush_folder(self.received)
            if case not in self.waiting:
                with self.editing(case) as record:
                    record.waiting, record.caller, record.received = True, caller, time.time()
                logger.info("%s: receiving from %s", case, caller)
            self.waiting[case] = Arrival(time.monotonic(), size)
            self.changed.notify_all()
            file.replace(path)
        flush_folder(path.parent)

    def expire(self, seconds: float) -> None:
        """Delete the images of each study that is not waiting, if the last came that long ago."""
        for folder in list(self.received.glob("ct-*")):
            if time.time() - self.record(folder.name).received >= seconds:
                with drafting(self.scratch) as trash, self.changed:  # They go in one step: half a scan would pass.
                    if folder.name not in self.waiting:
                        folder.rename(trash / folder.name)
                        logger.info("%s: its received images are deleted", folder.name)

    def _size(self, case: str) -> int:
        return sum(path.stat().st_size for path in (self.received / case).glob("*/*"))
