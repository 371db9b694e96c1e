"""The Markdown tables of `papers.py`, from the records of whatever runs have finished."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from lungseg_monai.evaluation.sheet import Score
from lungseg_monai.evaluation.summary import FIGURES, Mean, summarise

Record = Mapping[str, Any]
_CLASSES = ("infection", "ground-glass", "consolidation")


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    body = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return "\n".join([f"### {title}\n", f"| {' | '.join(header)} |", "|---" * len(header) + "|", *body]) * bool(body)


def _number(value: float, sign: str = "") -> str:
    return f"{value:{sign}.3f}".replace("0.", ".", 1).replace("-", "−")


def _cell(mean: Mean | None, sign: str = "") -> str:
    if mean is None:
        return ""
    interval = "" if mean.low is None else f" ({_number(mean.low, sign)} to {_number(mean.high, sign)})"
    return _number(mean.mean, sign) + interval


def _means(scores: Sequence[Score]) -> dict[tuple[str, str, str], Mean]:
    return {(mean.group, mean.label, mean.figure): mean for mean in summarise(scores)}


def _dice(records: Iterable[Record]) -> list[Score]:
    scores = (Score(**score) for record in records for score in record["validation"])
    return [replace(score, figures={"dice": score.figures["dice"]}) for score in scores if "dice" in score.figures]


def _dice_cells(scores: Sequence[Score], sign: str = "") -> list[str]:
    means = _means(scores)
    return [_cell(means.get(("all cases", label, "dice")), sign) for label in _CLASSES]


def headline(record: Record, published: Mapping[str, Mapping[str, float]]) -> str:
    """One run's figures on the validation slices and, if they were scored, on the test slices."""
    parts = {"Validation, last weights": "validation", "Test, last weights": "test"}
    parts[f"Test, best on validation (step {record.get('best_step')})"] = "test_best"
    columns = {title: _means([Score(**at) for at in record[key]]) for title, key in parts.items() if key in record}
    keys = [("all cases", "infection", figure) for figure in FIGURES]
    keys += [("all cases", label, "dice") for label in _CLASSES[1:]] + [("new patients", "infection", "dice")]
    lines = []
    for group, label, figure in keys:
        if any(cells := [_cell(means.get((group, label, figure))) for means in columns.values()]):
            theirs = published.get(label, {}).get(figure) if group == "all cases" else None
            name = ", ".join([FIGURES[figure], *(at for at in (group, label) if at not in ("all cases", "infection"))])
            lines.append([name, _number(theirs) if theirs else "", *cells])
    return table(f"{record['row']}: {record['steps_done']} steps", ["Figure", "The paper", *columns], lines)


def rows(records: Mapping[str, Mapping[int, Record]]) -> str:
    """Each row's Dice, over the slices of its finished folds."""
    lines = []
    for name, folds in records.items():
        first = next(iter(folds.values()))
        size = f"{first['parameters'] / 1e6:.2f} M"
        lines.append([name, size, first["steps_done"], len(folds), *_dice_cells(_dice(folds.values()))])
    return table("Out-of-fold Dice", ["Row", "Parameters", "Steps", "Folds", *map(str.capitalize, _CLASSES)], lines)


def gains(records: Mapping[str, Mapping[int, Record]], claims: Mapping[str, tuple[str, str, str]]) -> str:
    """Differences in Dice slice by slice, on the folds that both rows have finished, with a bootstrap over patients."""
    lines = []
    for claim, (*pair, published) in claims.items():
        if not (folds := sorted(records.get(pair[0], {}).keys() & records.get(pair[1], {}).keys())):
            continue
        ours, theirs = ([_dice([records[name][fold]]) for fold in folds] for name in pair)
        by_fold = [_differences(*both) for both in zip(ours, theirs, strict=True)]
        each = (fmean(at.figures["dice"] for at in fold if at.label == "infection") for fold in by_fold)
        cells = _dice_cells([score for fold in by_fold for score in fold], "+")
        lines.append([claim, published, *cells, ", ".join(_number(value, "+") for value in each)])
    header = ["Change", "The paper", *map(str.capitalize, _CLASSES), "Infection, by fold"]
    return table("Paired gains in Dice", header, lines)


def _differences(ours: Sequence[Score], theirs: Sequence[Score]) -> list[Score]:
    other = {(score.case, score.label): score.figures["dice"] for score in theirs}
    return [replace(at, figures={"dice": at.figures["dice"] - other[at.case, at.label]}) for at in ours]


def curves(records: Mapping[str, Mapping[int, Record]]) -> str:
    """Validation Dice at the network's size, as the mean over a row's folds and over each fifth of its steps."""
    lines = []
    for name, folds in records.items():
        fifths: list[list[float]] = [[] for _ in range(5)]
        for record in folds.values():
            for point in record["curve"]:
                fifths[(5 * point["step"] - 1) // record["steps_done"]].append(point["dice"])
        pace = fmean(record["ms_per_step"] for record in folds.values())
        lines.append([name, *(_number(fmean(values)) if values else "" for values in fifths), f"{pace:.0f}"])
    return table("Validation Dice in each fifth of the run", ["Row", *"12345", "ms a step"], lines)
