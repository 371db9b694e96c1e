"""Means over cases, with intervals by bootstrap over patients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from lungseg_monai.evaluation.sheet import Score

FIGURES = {
    "dice": "Dice",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "s_alpha": "S-alpha",
    "e_phi": "E-phi",
    "mae": "MAE",
    "sweep_dice": "Dice, sweep",
    "sweep_sensitivity": "Sensitivity, sweep",
    "sweep_specificity": "Specificity, sweep",
    "surface_dice": "Surface Dice",
    "volume_error_ml": "Volume error, ml",
    "percent_error": "Error in % of lung",
}
FEWEST_PATIENTS = 5
"""With fewer, a bootstrap interval is far too narrow, and none is given."""


@dataclass(frozen=True, kw_only=True)
class Mean:
    """One figure of one class, over the cases of a group where it is defined; ``low`` to ``high`` is a 95% interval."""

    group: str
    label: str
    figure: str
    mean: float
    low: float | None
    high: float | None
    cases: int
    patients: int


def summarise(scores: Sequence[Score]) -> list[Mean]:
    """The means over all cases and, if some of their patients were seen in training, over the other cases too."""
    new = [score for score in scores if not score.seen]
    return _means(scores, "all cases") + (_means(new, "new patients") if len(new) < len(scores) else [])


def _means(scores: Sequence[Score], group: str) -> list[Mean]:
    means = []
    for label in dict.fromkeys(score.label for score in scores):
        for figure in FIGURES:
            rows = [score for score in scores if score.label == label and figure in score.figures]
            if not rows:
                continue
            values = np.array([row.figures[figure] for row in rows])
            names, patients = np.unique([row.patient for row in rows], return_inverse=True)
            low, high = _interval(values, patients) if len(names) >= FEWEST_PATIENTS else (None, None)
            counts = {"cases": len(rows), "patients": len(names)}
            means.append(
                Mean(group=group, label=label, figure=figure, mean=float(values.mean()), low=low, high=high, **counts)
            )
    return means


def _interval(values: np.ndarray, patients: np.ndarray) -> tuple[float, float]:
    """A patient's cases are alike, so they are drawn together."""
    low, high = stats.bootstrap(
        (np.bincount(patients, values), np.bincount(patients)),
        lambda sums, counts, axis: sums.sum(axis) / counts.sum(axis),
        paired=True,
        n_resamples=2000,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    return float(low), float(high)
