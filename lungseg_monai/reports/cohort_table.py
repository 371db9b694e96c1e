"""``cohort.csv``: a row for each case."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lungseg_monai.core.result import INFECTION_LABELS
from lungseg_monai.reports.measurements import LOBES, SIDES, ZONES
from lungseg_monai.reports.spreadsheet import write_csv
from lungseg_monai.reports.summary import Report

FORMAT_VERSION = 1
"""Within one version, columns are only ever added, after those that were there."""

_FIGURES = ("lung_ml", "infection_ml", "ground_glass_ml", "consolidation_ml", "infection_percent")
_BANDS = ("under_950", "well_aerated", "poorly_aerated", "not_aerated")
_DENSITY = ("mean_hu", *(f"{band}_percent" for band in _BANDS))
_SHARES = ("ground_glass_percent", "consolidation_percent")
_OF_A_LUNG = (*_SHARES, "effusion_ml", *_DENSITY)
_OF_A_LOBE = (*_FIGURES, *_SHARES, "score", *_DENSITY)
_LESIONS = {"lesion_count": "count", "largest_lesion_ml": "largest_ml", "subpleural_percent": "subpleural_percent"}
_FLAGS = ("partial", "within_false_alarms", "thick_slices")
_MAPS = ("lungs", "lobes", "effusion", "infection")
_SCAN = ("thickness_mm", "kernel", "manufacturer")
_STUDY = ("patient_key", "days_since_first_study", *_SCAN)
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
    *_STUDY,
    "severity_score",
    *_OF_A_LUNG,
    *_LESIONS,
    *_FLAGS[1:],
    *(f"{side}_{figure}" for side in SIDES for figure in _OF_A_LUNG),
    *(f"{lobe}_lobe_{figure}" for lobe in LOBES for figure in _OF_A_LOBE),
    *(f"{name}_origin" for name in _MAPS),
    "lobes_model",
    "effusion_model",
    "summary",
)
_ALWAYS = ("case", "status", "reason", "warnings", "input", "format_version", *_STUDY)


@dataclass(frozen=True, kw_only=True)
class CohortRow:
    """A finished case with the content of its ``report.json``, or a failed one with its reason.

    A report that is not of lungs and infection needs only ``warnings``, and ``classes`` with each one's ``ml``.

    Args:
        patient, days: the patient's key, and the days since the first of that patient's studies in the table.
    """

    case: str
    input: str = ""
    report: Report | None = None
    reason: str = ""
    patient: str = ""
    days: int | None = None
    has_thumbnail: bool = False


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
    cells |= {"patient_key": row.patient, "days_since_first_study": row.days}
    cells |= {column: report.get("series", {}).get(column) for column in _SCAN}
    fixed: tuple[str, ...] = ()
    if "sides" in report:
        fixed = ("infection", *INFECTION_LABELS.values())
        cells |= _lung_cells(report) | {"report": f"{row.case}/report.html"}
    return cells | {
        f"class_{name}_ml": values["ml"] for name, values in report.get("classes", {}).items() if name not in fixed
    }


def _lung_cells(report: Report) -> dict[str, Any]:
    """A report from an earlier release lacks the newer figures."""
    cells = _region(report, "", (*_FIGURES, *_OF_A_LUNG, "severity_score", "summary"))
    cells |= {flag: "yes" if report[flag] else "no" for flag in _FLAGS if report.get(flag) is not None}
    cells |= {column: (report.get("lesions") or {}).get(key) for column, key in _LESIONS.items()}
    cells |= {f"{name}_origin": origin for name, origin in origins(report).items()}
    for lobe, figures in (report.get("lobes") or {}).items():
        cells |= _region(figures, f"{lobe}_lobe_", _OF_A_LOBE)
    for side, figures in report["sides"].items():
        cells |= _region(figures, f"{side}_", (*_FIGURES, *_OF_A_LUNG))
        for zone, inside in (figures["zones"] or {}).items():
            cells[f"{side}_{zone}_infection_percent"] = inside["infection_percent"]
    if report["ranges"] and report["ranges"]["infection"]["ml"]:
        cells["infection_ml_low"], cells["infection_ml_high"] = report["ranges"]["infection"]["ml"]
    return cells | {f"{role}_model": "{name} {version}".format(**model) for role, model in report["models"].items()}


def _region(figures: Report, prefix: str, names: Iterable[str]) -> dict[str, Any]:
    bands = {f"{band}_percent": share for band, share in (figures.get("density_percent") or {}).items()}
    return {prefix + name: bands.get(name, figures.get(name)) for name in names}


def has_page(report: Report) -> bool:
    """Few-shot's cases had no page before their reports named the slice to outline next."""
    return "sides" in report or "next_slice" in report


def origins(report: Report) -> dict[str, str]:
    """Who made each mask. Before reports said so, a model made them all."""
    return report.get("origins") or dict.fromkeys(report.get("models", ()), "model")
