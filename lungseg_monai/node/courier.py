"""Takes the results in the outbox to one destination, and tries again until they are there."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress

from lungseg_monai.node.destinations import Destination, Unreachable, read_result
from lungseg_monai.node.record import Delivery, Record
from lungseg_monai.node.spool import Spool

logger = logging.getLogger(__name__)

_LONGEST_PAUSE = 30  # Seconds, for a destination that is down.
_LONGEST_PAUSE_IF_REFUSED = 900


def readdress(spool: Spool, destinations: Sequence[Destination]) -> None:
    """What is unsent at a start goes to the destinations named now, as when a mistyped one has been corrected."""
    names = {destination.name for destination in destinations}
    for case in [case for case, owed in spool.unsent.items() if names and owed - names]:
        with spool.editing(case) as record:
            for name in set(record.unsent) - names:
                logger.warning("%s: will not be sent to %s, which --send no longer names", case, name)
                record.deliveries[name].pending = []
            for name in names - set(record.deliveries):
                record.deliveries[name] = Delivery(pending=list(record.results))


class Courier:
    def __init__(self, spool: Spool, destination: Destination) -> None:
        self._spool, self._destination, self._name = spool, destination, destination.name
        self._tries: dict[str, tuple[int, float]] = {}  # Each failed case's count, and when it is due again.
        self._outages, self._paused_until = 0, 0.0

    def run(self) -> None:
        while (case := self._next()) is not None:
            outage = False
            try:
                problem = self._deliver(case)
            except Unreachable as error:
                problem, outage = str(error), True
            except Exception as error:  # One case's trouble must not end the deliveries.
                problem = f"sending failed ({getattr(error, 'strerror', None) or type(error).__name__})"
                logger.debug("sending failed", exc_info=error)
            self._reschedule(case, problem, outage=outage)

    def _next(self) -> str | None:
        """The results of a study that is waiting again may be stale, so they stay until it has been measured."""
        spool = self._spool
        with spool.changed:
            while not spool.closed:
                self._tries = {case: one for case, one in self._tries.items() if case not in spool.waiting}
                owed = (case for case, names in spool.unsent.items() if self._name in names)
                due = {case: self._tries.get(case, (0, 0.0))[1] for case in owed if case not in spool.waiting}
                pause = max(min(due.values(), default=math.inf), self._paused_until) - time.monotonic()
                if pause <= 0:
                    return min(due, key=due.__getitem__)
                spool.changed.wait(min(pause, _LONGEST_PAUSE))
        return None

    def _deliver(self, case: str) -> str:
        """Returns what is still wrong, if anything is."""
        before = self._spool.record(case)
        owed = before.deliveries[self._name]
        files = {name: read_result(self._spool.outbox / before.outbox / name) for name in owed.pending}
        answers: dict[str, str] = {}
        try:
            with self._destination.connect(list(files.values())) as store:
                # Noted first: after a kill in the middle, a later result must still withdraw these.
                with self._spool.editing(case) as record:
                    if record.waiting or record.outbox != before.outbox:
                        return ""
                    offered = [before.results[name] for name in files if name in before.results]
                    record.deliveries[self._name].holds = list(dict.fromkeys([*owed.holds, *offered]))
                for name, dataset in files.items():
                    answers[name] = store(dataset)
        finally:
            if answers:
                self._settle(before, answers)
        problem = "; ".join(f"{name}: {cause}" for name, cause in answers.items() if cause)
        if not problem:
            logger.info("%s: sent to %s", case, self._name)
        return problem

    def _settle(self, before: Record, answers: dict[str, str]) -> None:
        with self._spool.editing(before.case) as record:
            if record.outbox != before.outbox:
                return  # A newer result has taken their place meanwhile.
            delivery, held = record.deliveries[self._name], before.deliveries[self._name].holds
            stored = {name for name, cause in answers.items() if not cause}
            refused = {record.results.get(name) for name in answers.keys() - stored}.difference(held)
            # The one file that is no result is the note that withdraws the earlier ones.
            withdrawn = set(held).difference(record.results.values()) if stored - set(record.results) else set()
            delivery.holds = [one for one in delivery.holds if one not in refused and one not in withdrawn]
            delivery.pending = [name for name in delivery.pending if name not in stored]
            delivery.problem = ""

    def _reschedule(self, case: str, problem: str, *, outage: bool) -> None:
        count = self._tries.pop(case, (0, 0.0))[0]
        self._outages = self._outages + 1 if outage else 0
        if not problem:
            return
        doublings, longest = (self._outages - 1, _LONGEST_PAUSE) if outage else (count, _LONGEST_PAUSE_IF_REFUSED)
        pause = min(2 ** min(doublings, 16), longest)
        self._tries[case] = count + (not outage), time.monotonic() + pause
        self._paused_until = self._tries[case][1] if outage else 0.0
        with suppress(OSError), self._spool.editing(case) as record:
            record.deliveries[self._name].problem = problem
        logger.warning("%s: not sent to %s: %s. The next try is in %d s.", case, self._name, problem, pause)
