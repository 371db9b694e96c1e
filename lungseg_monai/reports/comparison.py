"""The change between two results."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pydicom
from pydicom.errors import InvalidDicomError

from lungseg_monai.core.errors import InputError
from lungseg_monai.reports.summary import FORMAT_VERSION
from lungseg_monai.reports.wording import findings, regions

_BREATH_SHARE = 0.15
"""Lung volumes further apart than this suggest another depth of breath."""


@dataclass(frozen=True, kw_only=True)
class _Result:
    """``figures`` is keyed by (region, zone, measure, unit). The patient and the day are known only for DICOM."""

    case: str
    figures: dict[tuple[str, str | None, str, str], float | None]
    warnings: list[str]
    models: dict[str, str]
    patient: str | None
    day: date | None


def compare(before: Path, after: Path) -> dict[str, Any]:
    """Each figure of two cases' folders or ``report.json`` files, its change, and reasons to doubt the change."""
    first, second = _read(before), _read(after)
    changes = []
    keys = list(first.figures | second.figures)
    places = [key[:2] for key in keys]
    for key in sorted(keys, key=lambda key: places.index(key[:2])):
        old, new = first.figures.get(key), second.figures.get(key)
        if old is not None or new is not None:
            change = None if old is None or new is None else round(new - old, 2)
            names = ("region", "zone", "measure", "unit", "before", "after", "change")
            changes.append(dict(zip(names, (*key, old, new, change), strict=True)))
    days = (second.day - first.day).days if first.day and second.day else None
    return {
        "format_version": FORMAT_VERSION,
        "before": first.case,
        "after": second.case,
        "days": days,
        "changes": changes,
        "warnings": _doubts(first, second, days),
    }


def _doubts(first: _Result, second: _Result, days: int | None) -> list[str]:
    doubts = []
    if first.patient and second.patient and first.patient != second.patient:
        doubts.append("The two scans have different patient IDs.")
    if days is not None and days < 0:
        doubts.append("The second study is the earlier one; give the earlier result first.")
    if first.models != second.models:
        doubts.append("Different models made these results, so a change may come from the model.")
    old, new = (result.figures["Both lungs", None, "lung", "ml"] for result in (first, second))
    if old and new and abs(new - old) > _BREATH_SHARE * old:
        doubts.append(f"Lung volume changed by {(new - old) / old:+.0%}; the depth of breath moves every figure.")
    doubts += [f"Before: {warning}" for warning in first.warnings]
    return doubts + [f"After: {warning}" for warning in second.warnings]


def _read(path: Path) -> _Result:
    file = path / "report.json" if path.is_dir() else path
    cure = "give one case's folder, as `lungseg segment` wrote it"
    if not file.is_file():
        raise InputError(f"{file}: no such file; {cure}")
    try:
        report = json.loads(file.read_bytes())
        version = report["format_version"]
        if version == FORMAT_VERSION:
            figures = {}
            for region, zone, inside in regions(report):
                figures[region, zone, "lung", "ml"] = inside["lung_ml"]
                for name, values in findings(inside).items():
                    figures[region, zone, name, "ml"] = values["ml"]
                    figures[region, zone, name, "%"] = values["percent"]
            patient, day = _study(file.with_name("sr.dcm"))
            return _Result(
                case=report["case"],
                figures={key: None if value is None else float(value) for key, value in figures.items()},
                warnings=list(report["warnings"]),
                models={role: model["sha256"] for role, model in report["models"].items()},
                patient=patient,
                day=day,
            )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file}: not a whole report of lungs and infection; {cure}") from error
    raise InputError(
        f"{file}: its format is {version!r}, not {FORMAT_VERSION}; segment the scan again with this version"
    )


def _study(path: Path) -> tuple[str | None, date | None]:
    patient = day = None
    with suppress(OSError, InvalidDicomError, ValueError):
        document = pydicom.dcmread(path, specific_tags=["PatientID", "StudyDate"])
        patient = document.get("PatientID")
        day = date.fromisoformat(document.get("StudyDate", ""))
    return patient, day
