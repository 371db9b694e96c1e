"""A running node: the receiver, one thread that measures, and a courier for each destination."""

import gc
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from lungseg_monai.cohort.job import Job
from lungseg_monai.cohort.output import open_output
from lungseg_monai.cohort.receipt import Receipt
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.text import printable
from lungseg_monai.node.attempt import Attempt, Postponed
from lungseg_monai.node.courier import Courier, readdress
from lungseg_monai.node.destinations import Destination
from lungseg_monai.node.receiver import Receiver
from lungseg_monai.node.settings import Settings
from lungseg_monai.node.spool import Arrival, Spool

logger = logging.getLogger(__name__)

RETRY_SECONDS = 30
_SWEEP_SECONDS = 60


@dataclass(frozen=True)
class Node:
    """``broken`` is set if one of its threads has died, and the process should be started again."""

    port: int
    broken: threading.Event


def warm_up(job: Job) -> None:
    """Load every model and run a small chest through them, so that the first study is as quick as the rest."""
    from lungseg_monai.bundle.loaded import open_bundle
    from lungseg_monai.scans.synthetic import synthetic_chest

    compute = job.load()
    for stage in job.stages()[:-1]:
        open_bundle(stage, job.device)
    with suppress(InputError):  # A model of the user's own may find no lungs in it.
        compute(synthetic_chest(shape=(8, 96, 96)).scan)


@contextmanager
def running(
    job: Job,
    settings: Settings,
    destinations: Sequence[Destination] = (),
    *,
    prepare: Callable[[Job], None] = warm_up,
) -> Iterator[Node]:
    """A node that works until the block ends. Whatever is unfinished then is taken up at the next start."""
    job.stages()  # A wrong bundle is refused before anything is made.
    destinations = list({destination.name: destination for destination in destinations}.values())
    spool, broken = Spool(settings.output), threading.Event()

    def watched(work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            if not spool.closed:
                broken.set()

    with closing(Receiver(spool, settings)) as receiver, spool.opened():
        with open_output(settings.output) as out:
            # Placing a case refuses an output whose cases are anonymous, and ours not, or the other way round.
            out.place([Receipt(name="case", owner="", recipe="", input="" if job.anonymous else str(spool.received))])
            if any(record.folder for record in spool.records()):
                with suppress(InputError):
                    out.write_table()  # A kill may have left none.
        prepare(job)
        readdress(spool, destinations)
        worker = _Worker(job, spool, settings, [destination.name for destination in destinations])
        works = [worker.run, *(Courier(spool, destination).run for destination in destinations)]
        threads = [threading.Thread(target=watched, args=[work], name="lungseg-node", daemon=True) for work in works]
        for thread in threads:
            thread.start()
        try:
            with receiver.serving():
                logger.info("%s is listening on %s:%d", settings.ae_title, settings.host, receiver.port)
                yield Node(receiver.port, broken)
        finally:
            spool.close()
            for thread in threads:
                thread.join()


class _Worker:
    """Measures one study at a time, the longest quiet first, and deletes old images in between."""

    def __init__(self, job: Job, spool: Spool, settings: Settings, destinations: Sequence[str]) -> None:
        self._job, self._spool, self._settings, self._destinations = job, spool, settings, destinations
        self._postponed: dict[str, float] = {}
        self._keep_seconds, self._next_sweep = settings.keep_days * 86400, 0.0

    def run(self) -> None:
        while not self._spool.closed:
            if time.monotonic() >= self._next_sweep:
                self._sweep()
            if study := self._next():
                self._measure(*study)

    def _sweep(self) -> None:
        self._next_sweep = time.monotonic() + min(max(self._keep_seconds, 1), _SWEEP_SECONDS)
        try:
            self._spool.expire(self._keep_seconds)
        except OSError as error:
            logger.warning("Old images could not be deleted (%s).", error.strerror)

    def _next(self) -> tuple[str, Arrival] | None:
        """A study whose images have paused. If there is none, waits for news and returns None."""
        spool, pause = self._spool, min(self._settings.quiet_time / 5, 1)
        with spool.changed:
            due = {case: max(one.at + pause, self._postponed.get(case, 0)) for case, one in spool.waiting.items()}
            first, now = min(due.values(), default=math.inf), time.monotonic()
            if first <= now:
                case = min((case for case in due if due[case] <= now), key=lambda case: spool.waiting[case].at)
                return case, spool.waiting[case]
            if not spool.closed:
                spool.changed.wait(min(first, self._next_sweep) - now)
        return None

    def _measure(self, case: str, arrival: Arrival) -> None:
        self._postponed.pop(case, None)
        gc.collect()  # The traceback of an attempt that was called off holds its scan.
        try:
            Attempt(self._job, self._spool, self._settings, self._destinations, case, arrival).run()
        except Exception as error:  # One study's trouble must not hold up the others.
            cause = (
                printable(str(error)) if isinstance(error, Postponed | InputError | OSError) else type(error).__name__
            )
            logger.debug("measuring failed", exc_info=error)
            if self._spool.waiting.get(case) is not arrival:  # It has ended, and only the table is not written.
                logger.warning("%s: %s", case, cause)
                return
            logger.warning("%s: is put off for %d s: %s", case, RETRY_SECONDS, cause)
            self._postponed[case] = time.monotonic() + RETRY_SECONDS
            with suppress(OSError), self._spool.editing(case) as record:
                record.note = cause
