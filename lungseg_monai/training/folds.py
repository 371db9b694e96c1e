"""The figures of a cross-validation: each fold's, and those of all folds' held-out cases together."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lungseg_monai.datasets.layouts import Entry
from lungseg_monai.evaluation.summary import summarise
from lungseg_monai.evaluation.tables import read_scores, write_tables
from lungseg_monai.training.card import deciding_dice, markdown_table

Summaries = Mapping[str, Path]
"""Each model's ``summary.csv``, which has its ``cases.csv`` beside it."""


def out_of_fold(folds: Sequence[Summaries], folder: Path) -> Summaries:
    """Each model's summary over the cases of all folds, so that a small fold counts for no more than its cases."""
    pooled = {}
    for number, title in enumerate(folds[0]):
        scores = [score for fold in folds for score in read_scores(fold[title].parent)]
        write_tables(folder / str(number), scores, summarise(scores), [])
        pooled[title] = folder / str(number) / "summary.csv"
    return pooled


def folds_table(folds: Sequence[Summaries], held_out: Sequence[Sequence[Entry]]) -> str:
    """A Markdown table with a row for each fold. One whose labels are empty has no Dice."""
    rows = []
    for number, (summaries, cases) in enumerate(zip(folds, held_out, strict=True), 1):
        counts = [number, len({case["patient"] for case in cases}), len(cases)]
        dice = map(deciding_dice, summaries.values())
        rows.append([*map(str, counts), *("" if value is None else f"{value:.3f}" for value in dice)])
    return markdown_table(["Fold", "Patients", "Cases", *(f"Dice, {title.lower()}" for title in folds[0])], rows)
