"""The model card of a bundle that `lungseg train` made. It names no file and no patient."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from lungseg_monai import __version__
from lungseg_monai.core.result import LOBE_LABELS, ModelInfo
from lungseg_monai.datasets.layouts import Entry
from lungseg_monai.evaluation.summary import FEWEST_PATIENTS, FIGURES

_SHOWN = ("dice", "sensitivity", "precision", "surface_dice", "volume_error_ml", "percent_error")
OWN_LICENCE = """\
The configs in this bundle are under the Apache License, Version 2.0: https://www.apache.org/licenses/LICENSE-2.0

The weights were trained from nothing. Their terms are for whoever trained them to state, within those of their data.

This is not a medical device, and it comes with no warranty.
"""


def figures_table(summaries: Mapping[str, Path]) -> str:
    """A Markdown table with a column for each model, from the ``summary.csv`` of its evaluation."""
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for model, path in summaries.items():
        for row in _rows(path):
            if row["figure"] in _SHOWN:
                interval = f" ({float(row['low']):.3f} to {float(row['high']):.3f})" if row["low"] else ""
                cell = f"{float(row['mean']):.3f}{interval}"
                cells.setdefault((row["label"], FIGURES[row["figure"]]), {})[model] = cell
    rows = [[*key, *(values.get(model, "") for model in summaries)] for key, values in cells.items()]
    return markdown_table(["Class", "Figure", *summaries], rows)


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def verdict(new: Path, old: Path | None = None) -> str:
    """How the new model's Dice compares with that of the one it started from, if any."""
    if old is None:
        return ""
    after, before = map(deciding_dice, (new, old))
    if after is None or before is None:
        return "The validation labels are empty, so they cannot tell whether this model is better."
    word = "WORSE than" if after < before else "better than" if after > before else "the same as"
    text = f"This model scores {word} the one it started from: Dice {after:.3f} against {before:.3f}."
    if after < before:
        text += " Keep the old one, or train with more patients or a lower learning_rate."
    if int(_deciding_rows(new)[0]["patients"]) < FEWEST_PATIENTS:
        text += f" With fewer than {FEWEST_PATIENTS} validation patients, a difference may be chance."
    return text


def deciding_dice(summary: Path) -> float | None:
    """The one figure by which models are compared, to three places."""
    rows = _deciding_rows(summary)
    return round(fmean(float(row["mean"]) for row in rows), 3) if rows else None


def _deciding_rows(summary: Path) -> list[dict[str, str]]:
    """The Dice of the whole foreground or, as a lobes model is given that, of each lobe."""
    rows = [row for row in _rows(summary) if row["figure"] == "dice"]
    return [row for row in rows if row["label"] in LOBE_LABELS.values()] or rows[:1]


def _rows(summary: Path) -> list[dict[str, str]]:
    with summary.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def model_card(
    *,
    source: ModelInfo,
    scratch: bool,
    labels: Mapping[str, str],
    cases: Mapping[str, Sequence[Entry]],
    settings: Mapping[str, Any],
    trials: int,
    folds: int,
    table: str,
) -> str:
    origin = "random weights" if scratch else f"its weights (SHA-256 `{source.sha256}`)"
    counts = "\n".join(
        f"| {section} | {len(entries)} | {len({entry['patient'] for entry in entries})} |"
        for section, entries in cases.items()
        if entries or section != "validation"
    )
    judges = "the first fold's" if folds else "these same"
    tuned = f" The settings are the best of {trials} trials on {judges} patients, so the figures flatter." * bool(
        trials
    )
    scored = "Means over the validation cases, whose patients this training never saw."
    if folds:
        scored = (
            f"These weights learnt from every patient. The figures come from {folds} further runs with the same\n"
            "settings, each of which held out one fold of the patients and was scored on it. The second table has the\n"
            "means over the cases of all folds."
        )
    inherited = (
        "" if scratch else " The weights that it started from carry their own terms, which still hold: see LICENSE."
    )
    return f"""# {source.name}, retrained

Trained by `lungseg train` (lungseg-monai {__version__}) with the config of `{source.name}` {source.version},
from {origin}. Not a medical device.

Classes: {", ".join(f"{value} {name}" for value, name in labels.items())}.

## Data

| Part | Cases | Patients |
| --- | --- | --- |
{counts}

Whoever trained the model answers for the data's source, consent and terms.{inherited}

## Settings

{", ".join(f"`{name}` {value}" for name, value in settings.items())}.

## Validation

{scored}
Brackets hold 95% intervals, given five patients or more.{tuned}

{table}

## Known failures

Nothing is known of scanners, patients or diseases unlike those in the data. Test it on some before you rely on it.
"""
