"""How each case of a run ended."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lungseg_monai.cohort.receipt import REPORT
from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.source import Source

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """
    Args:
        status: ``skipped`` means that an earlier run had finished the case.
        input: the file, folder or zip that it was read from.
        folder: where its files are; None if it failed.
        reason: why it failed, in one line.
        notes: what else the user should know, such as the new name of a file that they had edited.
    """

    name: str
    status: Literal["done", "skipped", "failed"]
    input: str = ""
    folder: Path | None = None
    reason: str = ""
    notes: tuple[str, ...] = ()

    @property
    def report(self) -> dict[str, Any]:
        """The content of ``report.json``. Raises InputError, with the reason, if the case failed."""
        if self.folder is None:
            raise InputError(self.reason)
        return json.loads((self.folder / REPORT).read_bytes())


Ending = Callable[[Path, str], None] | str
"""Either the call that writes a case, given an empty folder and the case's name, or the reason why it failed."""

Finish = Callable[[int, Ending], None]
"""Ends the case at an index."""


def explain(error: Exception, source: Source) -> str:
    """Why a case failed, in one line."""
    cause = " ".join(str(error).split())
    if isinstance(error, InputError):
        return cause
    if isinstance(error, MemoryError):
        return f"{source}: there is not enough memory for this scan. Close other programs, and run again."
    if isinstance(error, OSError):
        return (
            f"{source}: the results could not be written ({error.strerror or cause}). "
            "Check the output folder's free space and permissions, and run again."
        )
    logger.info("a case failed", exc_info=error)
    return f"{source}: failed unexpectedly ({type(error).__name__}: {cause[:200]}). --verbose shows where."
