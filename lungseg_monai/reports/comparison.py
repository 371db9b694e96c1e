"""The course of one patient's figures over two visits or more."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from lungseg_monai.core.errors import InputError
from lungseg_monai.reports.cohort_table import origins
from lungseg_monai.reports.summary import FORMAT_VERSION, Report
from lungseg_monai.reports.visit import stored_visit
from lungseg_monai.reports.wording import capital, findings, lobe_name, regions

BOTH = "Both lungs"
_BREATH_SHARE = 0.15
"""Lung volumes further apart than this suggest another depth of breath."""

_BESIDES = {
    "severity_score": ("severity score", "points"),
    "score": ("severity score", "points"),
    "effusion_ml": ("effusion", "ml"),
    "mean_hu": ("mean density", "HU"),
}

Key = tuple[str, str | None, str, str]
"""A figure's region, zone, measure and unit."""


@dataclass(frozen=True, kw_only=True)
class Visit:
    """One result. The patient and the day are known only for DICOM."""

    case: str
    folder: Path
    figures: dict[Key, float | None]
    warnings: list[str]
    partial: bool
    models: dict[str, str]
    drawn: set[str]
    protocol: tuple[Any, Any]
    patient: str | None
    day: int | None


def compare(before: Path, after: Path, *later: Path) -> dict[str, Any]:
    """Each figure of cases' folders or ``report.json`` files, its change, and reasons to doubt the change."""
    return course(read_visits([before, after, *later]))


def read_visits(paths: Sequence[Path]) -> list[Visit]:
    """Two are a before and an after, as given. More are set in the order of their studies' dates, if all have one."""
    visits = [_read(path) for path in paths]
    if len(visits) > 2 and all(visit.day is not None for visit in visits):
        visits.sort(key=lambda visit: visit.day or 0)
    return visits


def course(visits: Sequence[Visit]) -> dict[str, Any]:
    """``before``, ``after`` and ``change`` are of the first visit and the last, and ``values`` of them all."""
    first, last = visits[0], visits[-1]
    keys = list(dict.fromkeys(key for visit in visits for key in visit.figures))
    places = [key[:2] for key in keys]
    changes = []
    for key in sorted(keys, key=lambda key: places.index(key[:2])):
        old, *_, new = values = [visit.figures.get(key) for visit in visits]
        if any(value is not None for value in values):
            change = None if old is None or new is None else round(new - old, 2)
            names = ("region", "zone", "measure", "unit", "before", "after", "change", "values")
            changes.append(dict(zip(names, (*key, old, new, change, values), strict=True)))
    return {
        "format_version": FORMAT_VERSION,
        "before": first.case,
        "after": last.case,
        "days": _days(first, last),
        "visits": [{"case": visit.case, "days": _days(first, visit)} for visit in visits],
        "changes": changes,
        "warnings": _doubts(visits),
    }


def _days(first: Visit, second: Visit) -> int | None:
    return None if first.day is None or second.day is None else second.day - first.day


def _doubts(visits: Sequence[Visit]) -> list[str]:
    two = len(visits) == 2
    names = visit_names(len(visits))

    def differ(*values: Any) -> bool:
        return len(set(values) - {None}) > 1

    doubts = []
    if differ(*(visit.patient for visit in visits)):
        doubts.append(f"The {'two ' * two}scans have different patient IDs.")
    days = [visit.day for visit in visits if visit.day is not None]
    if days != sorted(days):
        cause = "The second study is the earlier one" if two else "The studies are not in the order of their dates"
        doubts.append(f"{cause}; give the earlier result first.")
    if any(differ(*(visit.models.get(role) for visit in visits)) for at in visits for role in at.models):
        doubts.append("Different models made these results, so a change may come from the model.")
    if differ(*(frozenset(visit.drawn) for visit in visits)):
        doubts.append("A person drew or corrected masks at some visits only, so a change may come from that.")
    if any(differ(*values) for values in zip(*(visit.protocol for visit in visits), strict=True)):
        doubts.append("The slices' thickness or the kernel differs between the scans, which moves every figure.")
    for number, pair in enumerate(pairwise(visits), 1):
        old, new = (visit.figures[BOTH, None, "lung", "ml"] for visit in pair)
        if old and new and abs(new - old) > _BREATH_SHARE * old:
            when = "" if two else f" from visit {number} to {number + 1}"
            doubts.append(
                f"Lung volume changed by {(new - old) / old:+.0%}{when}; the depth of breath moves every figure."
            )
    return doubts + [f"{name}: {line}" for name, visit in zip(names, visits, strict=True) for line in visit.warnings]


def _read(path: Path) -> Visit:
    file = path / "report.json" if path.is_dir() else path
    cure = "give one case's folder, as `lungseg segment` wrote it"
    if not file.is_file():
        raise InputError(f"{file}: no such file; {cure}")
    try:
        report = json.loads(file.read_bytes())
        version = report["format_version"]
        if version == FORMAT_VERSION:
            return Visit(
                case=str(report["case"]),
                folder=file.parent,
                figures=_figures(report),
                warnings=list(report["warnings"]),
                partial=bool(report["partial"]),
                models={role: model["sha256"] for role, model in report["models"].items()},
                drawn={name for name, origin in origins(report).items() if origin != "model"},
                protocol=(report["series"].get("thickness_mm"), report["series"].get("kernel")),
                **stored_visit(file.parent),
            )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file}: not a whole report of lungs and infection; {cure}") from error
    raise InputError(
        f"{file}: its format is {version!r}, not {FORMAT_VERSION}; segment the scan again with this version"
    )


def _figures(report: Report) -> dict[Key, float | None]:
    lobes = [(capital(lobe_name(name)), None, inside) for name, inside in (report.get("lobes") or {}).items()]
    figures = {}
    for region, zone, inside in (*regions(report), *lobes):
        figures[region, zone, "lung", "ml"] = inside["lung_ml"]
        for name, values in findings(inside).items():
            figures[region, zone, name, "ml"] = values["ml"]
            figures[region, zone, name, "%"] = values["percent"]
        for key, (measure, unit) in _BESIDES.items():
            if inside.get(key) is not None:
                figures.setdefault((region, zone, measure, unit), inside[key])
    return {key: None if value is None else float(value) for key, value in figures.items()}


def visit_names(count: int) -> list[str]:
    return ["Before", "After"] if count == 2 else [f"Visit {number}" for number in range(1, count + 1)]


def is_main(row: dict[str, Any]) -> bool:
    """Whether a row of ``changes`` is one that a person reads: of a zone or a lobe, only its infection and score."""
    return not (row["zone"] or row["region"].endswith("lobe")) or row["measure"] in ("infection", "severity score")


def row_texts(row: dict[str, Any]) -> list[str | None]:
    """A row's value at each visit, and its change."""
    digits = 0 if row["unit"] == "points" else 1
    values = [None if value is None else f"{value:.{digits}f}" for value in row["values"]]
    return [*values, None if row["change"] is None else f"{row['change']:+z.{digits}f}"]
