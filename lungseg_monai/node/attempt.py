"""One try at measuring a received study.

It begins as soon as the images pause, and runs `segment`'s job into a draft. Only when the quiet time has passed does
the draft, or the failure, count. An image that comes before then calls the attempt off, and nothing of it remains.
"""

import hashlib
import logging
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from pydicom import Dataset, dcmread

from lungseg_monai.cohort.edits import changed_masks
from lungseg_monai.cohort.job import Compute, Job
from lungseg_monai.cohort.outcome import Outcome
from lungseg_monai.cohort.receipt import Receipt, digest, flush
from lungseg_monai.cohort.runner import run_cohort
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import checksum, new_folder
from lungseg_monai.core.result import Result
from lungseg_monai.core.scan import Scan
from lungseg_monai.core.text import printable
from lungseg_monai.node.record import Delivery, Instance, Record, flush_folder
from lungseg_monai.node.revision import instance_of, mark_revision, write_rejection_note
from lungseg_monai.node.settings import Settings
from lungseg_monai.node.spool import Arrival, Spool, image_name
from lungseg_monai.reports.dicom_source import copy_patient_and_study
from lungseg_monai.scans.source import Source

logger = logging.getLogger(__name__)

MOST_ATTEMPTS = 3
_TOO_LATE = "Images came after the others had been deleted, so the result is unchanged. Send the whole study again."


class _CalledOff(BaseException):
    """Like Ctrl-C, it ends a cohort run and fails no case."""


class Postponed(Exception):
    """The machine is at fault, and not the study, as when the disk is full."""


class Attempt:
    """Stands in for ``job`` in a cohort run, to hold back each way in which the case could end."""

    def __init__(
        self, job: Job, spool: Spool, settings: Settings, destinations: Sequence[str], case: str, arrival: Arrival
    ) -> None:
        self._job, self._spool, self._settings, self._destinations = job, spool, settings, destinations
        self._case, self._arrival, self._images = case, arrival, spool.received / case
        self._basis, self._unmeasurable = "", False
        self._sources: list[str] = []
        self._results: dict[str, Instance] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._job, name)

    def run(self) -> None:
        self._outbox = new_folder(self._spool.outbox)
        try:
            with self._spool.editing(self._case) as self._before:
                self._before.attempts += 1
            if not all((self._images / name).exists() for name in self._before.sources):
                self._leave_as_it_is(_TOO_LATE)
            run_cohort(cast(Job, self), self._images, self._settings.output, force=True, ended=self._commit)
        except _CalledOff:
            pass
        finally:
            if self._spool.record(self._case).outbox != self._outbox.name:
                shutil.rmtree(self._outbox, ignore_errors=True)
            self._survived()

    def read(self, source: Source) -> Scan:
        with self._failing_late():
            if self._before.attempts > MOST_ATTEMPTS:
                raise InputError(
                    f"{source}: the node was killed {MOST_ATTEMPTS} times while measuring it, perhaps for lack of "
                    "memory. Send it again to try once more."
                )
            scan = self._job.read(source)
            if len(scan.hu) == 1:
                raise InputError(f"{source}: has a single slice. Send the whole series.")
        self._sources = [image_name(header) for header in scan.headers]
        self._basis = digest([self._job.recipe(), self._sources, _content(scan)])
        if self._basis == self._before.basis and _is_as_written(self._settings.output / self._before.folder):
            self._leave_as_it_is("")
        return scan

    def load(self) -> Compute:
        compute = self._job.load()

        def held(*args: Any, **kwargs: Any) -> Result:
            self._hold(0)
            with self._failing_late():
                result = compute(*args, **kwargs)
            self._hold(0)
            return result

        return held

    def write(self, result: Result, folder: Path, case: str) -> None:
        before = self._before
        earlier = {*before.results.values(), *(one for given in before.deliveries.values() for one in given.holds)}
        with self._failing_late():
            self._job.write(result, folder, case)
            for path in sorted(folder.glob("*.dcm")):
                if before.revision:
                    mark_revision(path, before.revision + 1, sorted(earlier))
                self._results[path.name] = instance_of(path)
                if self._destinations:  # A copy, since the user may move the case's folder while the PACS is down.
                    flush(Path(shutil.copyfile(path, self._outbox / path.name)))
            for path in folder.iterdir():
                flush(path)
        self._survived()
        self._hold(self._settings.quiet_time)

    def _survived(self) -> None:
        """A kill from here on is not the study's doing."""
        if self._spool.record(self._case).attempts:
            with self._spool.editing(self._case) as record:
                record.attempts = 0

    def _hold(self, quiet: float) -> None:
        """Return once no image has come for that many seconds."""
        spool = self._spool
        with spool.changed:
            left = self._arrival.at + quiet - time.monotonic()
            if spool.changed.wait_for(lambda: spool.closed or not self._is_current(), max(left, 0)):
                raise _CalledOff

    def _is_current(self) -> bool:
        return self._spool.waiting.get(self._case) is self._arrival

    @contextmanager
    def _failing_late(self) -> Iterator[None]:
        """A study with a gap may yet be completed."""
        try:
            yield
        except Exception as error:
            self._hold(self._settings.quiet_time)
            self._unmeasurable = not isinstance(error, OSError)
            raise

    def _leave_as_it_is(self, note: str) -> None:
        self._hold(self._settings.quiet_time)
        with self._spool.editing(self._case) as record:
            self._end(record, note)
        logger.info("%s: %s", self._case, note or "the images that came change nothing")
        raise _CalledOff

    def _end(self, record: Record, note: str) -> None:
        record.waiting, record.attempts, record.note = not self._is_current(), 0, note
        record.received = max((path.stat().st_mtime for path in self._images.glob("*/*")), default=record.received)

    def _commit(self, outcome: Outcome) -> None:
        """Record how the case ended, and what each destination is now owed."""
        failed = outcome.status == "failed"
        reason = printable(outcome.reason.replace(str(self._images), self._case))
        reason = reason.removeprefix(self._case).lstrip(":,/ ")
        if failed and not self._unmeasurable:
            raise Postponed(reason)
        results = {} if failed else self._results
        note = "" if failed or results else "It has no DICOM results; the warnings of its report say why."
        with self._spool.editing(self._case) as record:
            for name in {*self._destinations, *record.deliveries}:
                delivery = record.deliveries.setdefault(name, Delivery())
                delivery.pending = self._owed(name, results, delivery.holds) if name in self._destinations else []
                delivery.problem = ""
            flush_folder(self._outbox)
            flush_folder(self._spool.outbox)
            record.folder, record.failure, record.outbox = outcome.name, reason, self._outbox.name
            record.basis, record.sources = ("", []) if failed else (self._basis, self._sources)
            record.results, record.revision = results, record.revision + (not failed)
            self._end(record, note)
        if failed:
            logger.warning("%s: cannot be measured: %s", self._case, reason)
        else:
            logger.info("%s: revision %d is in %s", self._case, record.revision, outcome.folder)
        for line in filter(None, (note, *outcome.notes)):
            logger.warning("%s: %s", self._case, printable(line))

    def _owed(self, destination: str, results: dict[str, Instance], stale: list[Instance]) -> list[str]:
        """The results and, if the destination holds earlier ones, a note that withdraws those."""
        if not stale:
            return list(results)
        note = self._outbox / f"withdrawal-{digest(destination)[:8]}.dcm"
        write_rejection_note(stale, dcmread(min(self._images.glob("*/*")), stop_before_pixels=True), note)
        flush(note)
        return [*results, note.name]


def _is_as_written(folder: Path) -> bool:
    """Whether a case has all its files, and no corrected mask that its figures have yet to take up."""
    if (receipt := Receipt.of(folder)) is None or not receipt.is_whole(folder):
        return False
    edits = {path.name: checksum(path) for paths in changed_masks(folder, receipt).values() for path in paths}
    return edits == receipt.edits


def _content(scan: Scan) -> list[object]:
    """What of a scan shows in its results, however its images were encoded on the way."""
    patient = Dataset()
    copy_patient_and_study(scan.headers[0], patient)
    tags = [str(element.value) for element in patient]
    return [hashlib.sha256(scan.hu.data).hexdigest(), scan.grid.affine.tolist(), tags]
