"""Keep ``cohort.csv`` and ``index.html`` true to the folders beside them."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lungseg_monai.cohort.case_folder import keep_aside
from lungseg_monai.cohort.receipt import REPORT, Receipt
from lungseg_monai.cohort.secret import Secret
from lungseg_monai.core.files import checksum
from lungseg_monai.reports.cohort_index import write_index
from lungseg_monai.reports.cohort_table import CohortRow, write_cohort
from lungseg_monai.reports.previews import THUMBNAIL
from lungseg_monai.reports.visit import stored_visit

TABLE = "cohort.csv"
INDEX = "index.html"


class Table:
    """``records`` is a folder for the checksums of the two files as we wrote them."""

    def __init__(self, root: Path, records: Path, secret: Secret) -> None:
        self._root, self._secret = root, secret
        self._records = {root / TABLE: records / "table.sha256", root / INDEX: records / "index.sha256"}

    def remove(self) -> None:
        """Call before any case changes: a run that is killed then leaves no table, rather than a wrong one."""
        for path in self._records:
            with suppress(OSError):  # Excel holds it open. The cases matter more, and `write` will say so.
                if self._is_ours(path):
                    path.unlink()

    def write(self, receipts: dict[str, Receipt], scratch: Path) -> list[str]:
        rows, notes = self._rows(receipts), []
        for name, write in ((INDEX, write_index), (TABLE, write_cohort)):
            draft, path = scratch / name, self._root / name
            write(rows, draft)
            if os.path.lexists(path) and not self._is_ours(path):
                notes.append(keep_aside(path))
            path.unlink(missing_ok=True)
            self._records[path].write_text(checksum(draft))
            draft.replace(path)
        return notes

    def _is_ours(self, path: Path) -> bool:
        record = self._records[path]
        return path.is_file() and record.exists() and checksum(path) == record.read_text()

    def _rows(self, receipts: dict[str, Receipt]) -> list[CohortRow]:
        rows = [self._row(name, receipt) for name, receipt in sorted(receipts.items())]
        visits = {row.case: visit for row in rows if row.report and (visit := self._visit(receipts[row.case]))}
        days = sorted((visit["day"], visit["patient"]) for visit in visits.values() if visit["day"] is not None)
        first = {patient: day for day, patient in reversed(days)}
        for index, row in enumerate(rows):
            if visit := visits.get(row.case):
                since = None if visit["day"] is None else visit["day"] - first[visit["patient"]]
                rows[index] = replace(row, patient=visit["patient"], days=since)
        return rows

    def _row(self, name: str, receipt: Receipt) -> CohortRow:
        report = self._root / name / REPORT
        if not receipt.wrote(report):
            reason = receipt.reason or f"{REPORT} is missing or has been changed. Run the case again."
            return CohortRow(case=name, input=receipt.input, reason=reason)
        content = json.loads(report.read_bytes())
        return CohortRow(case=name, input=receipt.input, report=content, has_thumbnail=THUMBNAIL in receipt.files)

    def _visit(self, receipt: Receipt) -> dict[str, Any] | None:
        """A case from before there were keys, or from another output folder, gets its key from its DICOM report."""
        if receipt.visit and receipt.visit["secret"] == self._secret.mark:
            return receipt.visit
        if receipt.scan and not receipt.visit:
            return None
        return self._secret.hide(stored_visit(self._root / receipt.name))
