"""``cohort.csv``: a row for each case."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lungseg_monai.core.result import INFECTION_LABELS
from lungseg_monai.reports.measurements import SIDES, ZONES
from lungseg_monai.reports.spreadsheet import write_csv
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
_ALWAYS = ("case", "status", "reason", "warnings", "input", "format_version")


@dataclass(frozen=True, kw_only=True)
class CohortRow:
    """A finished case with the content of its ``report.json``, or a failed one with its reason.

    A report that is not of lungs and infection needs only ``warnings``, and ``classes`` with each one's ``ml``.
    """

    case: str
    input: str = ""
    report: Report | None = None
    reason: str = ""


def write_cohort(rows: Iterable[CohortRow], path: Path) -> None:
    """Classes that have no fixed column get one at the end. A table of such classes alone has no columns for lungs."""
    table = [_cells(row) for row in rows]
    done = [cells for cells in table if cells["status"] == "done"]
    fixed = _ALWAYS if done and not any("lung_ml" in cells for cells in done) else _COLUMNS
    write_csv(path, list(dict.fromkeys([*fixed, *(column for cells in done for column in cells)])), table)


def _cells(row: CohortRow) -> dict[str, Any]:
    cells: dict[str, Any] = {"case": row.case, "input": row.input, "format_version": FORMAT_VERSION}
    report = row.report
    if report is None:
        return cells | {"status": "failed", "reason": row.reason}
    cells |= {"status": "done", "warnings": " | ".join(report["warnings"])}
    fixed: tuple[str, ...] = ()
    if "sides" in report:
        fixed = ("infection", *INFECTION_LABELS.values())
        cells |= _lung_cells(report) | {"report": f"{row.case}/report.html"}
    return cells | {
        f"class_{name}_ml": values["ml"] for name, values in report.get("classes", {}).items() if name not in fixed
    }


def _lung_cells(report: Report) -> dict[str, Any]:
    cells = {figure: report[figure] for figure in _FIGURES} | {"partial": "yes" if report["partial"] else "no"}
    for side, figures in report["sides"].items():
        cells |= {f"{side}_{figure}": figures[figure] for figure in _FIGURES}
        for zone, inside in (figures["zones"] or {}).items():
            cells[f"{side}_{zone}_infection_percent"] = inside["infection_percent"]
    if report["ranges"] and report["ranges"]["infection"]["ml"]:
        cells["infection_ml_low"], cells["infection_ml_high"] = report["ranges"]["infection"]["ml"]
    return cells | {f"{role}_model": "{name} {version}".format(**model) for role, model in report["models"].items()}
