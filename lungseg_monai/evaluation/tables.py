"""The scores as a table for the terminal, and as ``cases.csv`` and ``summary.csv``."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from lungseg_monai.core.files import replacing
from lungseg_monai.core.text import format_table, printable
from lungseg_monai.evaluation.sheet import Score
from lungseg_monai.evaluation.summary import FIGURES, Mean
from lungseg_monai.reports.spreadsheet import write_csv

FORMAT_VERSION = 1
_VOLUMES = ("predicted_ml", "label_ml", "predicted_percent", "label_percent")


def format_summary(means: Sequence[Mean], notes: Sequence[str]) -> str:
    """For each group, a row for each figure and a column for each class."""
    parts = []
    for group in dict.fromkeys(mean.group for mean in means):
        cells = {(mean.figure, mean.label): mean for mean in means if mean.group == group}
        labels = list(dict.fromkeys(label for _, label in cells))
        rows: list[list] = [
            [title, *(_cell(cells.get((figure, label))) for label in labels)]
            for figure, title in FIGURES.items()
            if any((figure, label) in cells for label in labels)
        ]
        held = [cells.get(("dice", label)) for label in labels]
        rows.append(["Cases that hold it", *(mean.cases if mean else 0 for mean in held)])
        rows.append(["Their patients", *(mean.patients if mean else 0 for mean in held)])
        parts.append(format_table([group.capitalize(), *labels], rows))
    if any(mean.low is not None for mean in means):
        notes = ["Means over cases, with 95% intervals by bootstrap over patients.", *notes]
    return "\n\n".join([*parts, "\n".join(map(printable, notes))]).strip()


def _cell(mean: Mean | None) -> str | None:
    if mean is None:
        return None
    digits = 1 if mean.figure in ("volume_error_ml", "percent_error") else 3
    interval = "" if mean.low is None else f" ({mean.low:.{digits}f}-{mean.high:.{digits}f})"
    return f"{mean.mean:.{digits}f}{interval}"


def write_tables(folder: Path, scores: Sequence[Score], means: Sequence[Mean], notes: Sequence[str]) -> None:
    rows = ({"case": score.case, "patient": score.patient, "label": score.label} | score.figures for score in scores)
    _write(folder / "cases.csv", ["case", "patient", "label", *FIGURES, *_VOLUMES], rows)
    _write(folder / "summary.csv", [field.name for field in fields(Mean)], map(asdict, means))
    with replacing(folder / "summary.txt") as partial:
        partial.write_text(format_summary(means, notes) + "\n", encoding="utf-8")


def read_scores(folder: Path) -> list[Score]:
    """The scores in the ``cases.csv`` that ``write_tables`` left in a folder."""
    with (folder / "cases.csv").open(encoding="utf-8-sig", newline="") as stream:
        return [
            Score(
                case=row["case"],
                patient=row["patient"],
                label=row["label"],
                figures={key: float(row[key]) for key in (*FIGURES, *_VOLUMES) if row[key]},
            )
            for row in csv.DictReader(stream)
        ]


def _write(path: Path, columns: list[str], rows: Iterable[dict[str, Any]]) -> None:
    rounded = ({key: round(cell, 6) if isinstance(cell, float) else cell for key, cell in row.items()} for row in rows)
    write_csv(path, [*columns, "format_version"], (row | {"format_version": FORMAT_VERSION} for row in rounded))
