"""``index.html``: every case of an output folder, for checking by eye."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lungseg_monai.reports.cohort_table import CohortRow, has_page, origins
from lungseg_monai.reports.previews import THUMBNAIL
from lungseg_monai.reports.summary import NOTICE
from lungseg_monai.reports.templating import write_page
from lungseg_monai.reports.wording import ml_text, percent_text

_STATES = ("failed", "doubtful", "done")
_FIGURES = {
    "infection_percent": ("Infection %", percent_text),
    "infection_ml": ("Infection ml", ml_text),
    "severity_score": ("Score of 25", str),
    "effusion_ml": ("Effusion ml", ml_text),
    "lung_ml": ("Lung ml", ml_text),
    "mask_ml": ("Mask ml", ml_text),
    "thickness_mm": ("Slice mm", "{:g}".format),
    "days": ("Day", str),
}
_ORIGINS = {"file": "given", "edit": "corrected"}


def write_index(rows: Iterable[CohortRow], path: Path) -> None:
    """Failed cases come first, and then those with warnings. A column that no case has a figure for is left out."""
    entries = sorted(map(_entry, rows), key=lambda entry: entry["rank"])
    shown = {key: how for key, how in _FIGURES.items() if any(entry["figures"][key] is not None for entry in entries)}
    counts = Counter(entry["state"] for entry in entries)
    write_page(
        "cohort.html",
        path,
        entries=entries,
        figures=shown,
        has_patients=any(entry["patient"] for entry in entries),
        counts={state: counts[state] for state in _STATES if counts[state]},
        notice=NOTICE,
    )


def _entry(row: CohortRow) -> dict[str, Any]:
    report, folder = row.report or {}, quote(os.fsencode(row.case))
    state = "failed" if row.report is None else "doubtful" if report["warnings"] else "done"
    known = report | {"thickness_mm": report.get("series", {}).get("thickness_mm"), "days": row.days}
    return {
        "case": row.case,
        "patient": row.patient,
        "state": state,
        "rank": _STATES.index(state),
        "link": row.report and f"{folder}/report.{'html' if has_page(report) else 'json'}",
        "thumbnail": row.has_thumbnail and f"{folder}/{THUMBNAIL}",
        "figures": {key: known.get(key) for key in _FIGURES},
        "masks": ", ".join(f"{name} {_ORIGINS[how]}" for name, how in origins(report).items() if how in _ORIGINS),
        "doubts": report.get("warnings", [row.reason]),
        "summary": report.get("summary", ""),
    }
