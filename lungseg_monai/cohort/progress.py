"""Progress on standard error: a line as each case ends and, on a terminal, a bar."""

import sys

from lungseg_monai.cohort.outcome import Outcome
from lungseg_monai.core.bar import Bar
from lungseg_monai.core.text import printable


class Progress:
    """Failures and notes about the user's files are shown even if ``shown`` is false."""

    def __init__(self, total: int, *, shown: bool) -> None:
        self._total, self._ended, self._shown = total, 0, shown
        self._bar = Bar(total=total, unit="case", leave=False, disable=None if shown and total else True)

    def doing(self, what: str) -> None:
        self._bar.set_description(printable(what))

    def ended(self, outcome: Outcome) -> None:
        self._ended += 1
        self._bar.update()
        line = f"[{self._ended}/{self._total}] {outcome.name} {outcome.status}"
        if outcome.reason:
            self.say(f"{line}: {outcome.reason}")
        elif self._shown:
            self.say(line)
        self.say(*outcome.notes)

    def say(self, *lines: str) -> None:
        for line in lines:
            self._bar.write(f"{printable(line)}\n", file=sys.stderr, end="")  # One write, so that it stays one line.

    def close(self) -> None:
        self._bar.close()
