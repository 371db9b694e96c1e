"""``cohort.csv``: a row for each case."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lungseg_monai.reports.measurements import SIDES, ZONES
from lungseg_monai.reports.summary import FORMAT_VERSION, Report

_FIGURES = ("lung_ml", "infection_ml", "ground_glass_ml", "consolidation_ml", "infection_percent")
_COLUMNS = (
    "case",
    "status",
    *_FIGURES,
    "partial",
    "reason",
    "warnings",
    *(f"{side}_{figure}" for side in SIDES for figure in _FIGURES),
    *(f"{side}_{zone}_infection_percent" for side in SIDES for zone in ZONES),
    "infection_ml_low",
    "infection_ml_high",
    "lungs_model",
    "infection_model",
    "input",
    "report",
    "format_version",
)
# Where the decimal mark is a comma, Excel starts a new cell after a semicolon.
_FORMULA_START = re.compile(r'(^|[;\t])(?=[\s"]*[=+@-])')


@dataclass(frozen=True, kw_only=True)
class CohortRow:
    """A finished case with the content of its ``report.json``, or a failed one with its reason."""

    case: str
    input: str = ""
    report: Report | None = None
    reason: str = ""


def write_cohort(rows: Iterable[CohortRow], path: Path) -> None:
    """Write the table so that Excel reads it as UTF-8 and runs none of it. ``path`` is replaced only by a whole one."""
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
            writer = csv.DictWriter(file, _COLUMNS)
            writer.writeheader()
            writer.writerows({column: _inert(value) for column, value in _cells(row).items()} for row in rows)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _cells(row: CohortRow) -> dict[str, Any]:
    cells = {"case": row.case, "input": row.input, "format_version": FORMAT_VERSION}
    report = row.report
    if report is None:
        return cells | {"status": "failed", "reason": row.reason}
    cells |= {figure: report[figure] for figure in _FIGURES}
    for side, figures in report["sides"].items():
        cells |= {f"{side}_{figure}": figures[figure] for figure in _FIGURES}
        for zone, inside in (figures["zones"] or {}).items():
            cells[f"{side}_{zone}_infection_percent"] = inside["infection_percent"]
    if report["ranges"] and report["ranges"]["infection"]["ml"]:
        cells["infection_ml_low"], cells["infection_ml_high"] = report["ranges"]["infection"]["ml"]
    for role in report["models"].keys() & {"lungs", "infection"}:
        cells[f"{role}_model"] = "{name} {version}".format(**report["models"][role])
    return cells | {
        "status": "done",
        "partial": "yes" if report["partial"] else "no",
        "warnings": " | ".join(report["warnings"]),
        "report": f"{row.case}/report.html",
    }


def _inert(value: Any) -> Any:
    """Text on one line, with an apostrophe in front if a spreadsheet would take it for a formula."""
    if not isinstance(value, str):
        return value
    return _FORMULA_START.sub(r"\1'", " ".join(value.splitlines()))
