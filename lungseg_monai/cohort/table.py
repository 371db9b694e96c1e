"""Keep ``cohort.csv`` true to the folders beside it."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lungseg_monai.cohort.case_folder import keep_aside
from lungseg_monai.cohort.receipt import REPORT, Receipt
from lungseg_monai.core.files import checksum
from lungseg_monai.reports.cohort_table import CohortRow, write_cohort

TABLE = "cohort.csv"


class Table:
    """``record`` is a file for the checksum of the table as we wrote it."""

    def __init__(self, root: Path, record: Path) -> None:
        self._root, self._path, self._record = root, root / TABLE, record

    def remove(self) -> None:
        """Call before any case changes: a run that is killed then leaves no table, rather than a wrong one."""
        with suppress(OSError):  # Excel holds it open. The cases matter more, and `write` will say so.
            if self._is_ours():
                self._path.unlink()

    def write(self, receipts: dict[str, Receipt], scratch: Path) -> list[str]:
        draft = scratch / TABLE
        write_cohort(self._rows(receipts), draft)
        notes = [keep_aside(self._path)] if os.path.lexists(self._path) and not self._is_ours() else []
        self._path.unlink(missing_ok=True)
        self._record.write_text(checksum(draft))
        draft.replace(self._path)
        return notes

    def _is_ours(self) -> bool:
        return self._path.is_file() and self._record.exists() and checksum(self._path) == self._record.read_text()

    def _rows(self, receipts: dict[str, Receipt]) -> Iterator[CohortRow]:
        for name, receipt in sorted(receipts.items()):
            report = self._root / name / REPORT
            if receipt.wrote(report):
                yield CohortRow(case=name, input=receipt.input, report=json.loads(report.read_bytes()))
            else:
                reason = receipt.reason or f"{REPORT} is missing or has been changed. Run the case again."
                yield CohortRow(case=name, input=receipt.input, reason=reason)
