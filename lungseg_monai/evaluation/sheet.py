"""Scores by case and class."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from lungseg_monai.core.result import INFECTION_LABELS, LOBE_LABELS, LUNG_LABELS, UNKNOWN_CLASS
from lungseg_monai.evaluation.case import Prediction, Truth, values_in
from lungseg_monai.evaluation.figures import overlap, stretch, structure, surface_dice, sweep, volumes
from lungseg_monai.inference.uncertainty import infection_probability
from lungseg_monai.scans.masks import IGNORED, tells_classes_apart

TOLERANCE_MM = 3.0
_IN_BOX = "Each case that has a box in the data set's table is scored inside it."
_IGNORING = "Ignored voxels are not scored. A case that has any gets no figures of volume, surface or structure."
_SEEN = "Some test patients also have cases in the training or validation split; the new patients do not."


@dataclass(frozen=True, kw_only=True)
class Score:
    """One class of one case. A figure that is not defined there is left out."""

    case: str
    patient: str
    label: str
    figures: dict[str, float]
    seen: bool = False


class ScoreSheet:
    """
    Scores the foreground as a whole, and each class wherever both sides tell the classes apart.

    Args:
        labels: the classes' names by value. 255 is foreground of unknown class, 254 is not scored, and any
            other value is background.
        binary: whether every value but 0 is foreground of unknown class.
        classes_predicted: False if the predictions may be binary masks, whose 1 is not the first class.
        tolerance_mm: for surface Dice.
    """

    def __init__(
        self,
        labels: Mapping[int, str],
        *,
        binary: bool = False,
        classes_predicted: bool = True,
        tolerance_mm: float = TOLERANCE_MM,
    ) -> None:
        self.labels = dict(labels)
        self.whole = _name_of_whole(self.labels)
        self.classes = self.labels if len(labels) > 1 and not binary else {}
        self.foreground = {*labels, UNKNOWN_CLASS, *(INFECTION_LABELS if self.whole == "infection" else ())}
        self.binary = binary
        self.classes_predicted = classes_predicted
        self.tolerance_mm = tolerance_mm
        self._scores: list[Score] = []
        self._notes: list[str] = []
        self._values: dict[str, set[int]] = {"labels": set(), "predictions": set()}

    def add(self, prediction: Prediction, truth: Truth) -> None:
        box = truth.box or ...
        mask, label = prediction.mask[box], truth.label[box]
        self._notes += [prediction.note, _IN_BOX if truth.box else "", _SEEN if truth.seen else ""]
        found, true = values_in(mask), values_in(label)
        labelled = label != IGNORED if IGNORED in true else None
        if labelled is not None:
            self._notes.append(_IGNORING)
            found, true = values_in(mask * labelled), true - {IGNORED}
        self._values["predictions"] |= found
        self._values["labels"] |= true
        maps = {name: values[box] for name, values in (prediction.probabilities or {}).items()}
        parts: dict[str, Collection[int]] = {self.whole: found | true if self.binary else self.foreground}
        if UNKNOWN_CLASS not in found | true:
            if LUNG_LABELS.items() < self.classes.items():
                parts["lungs"] = LUNG_LABELS.keys()
            parts |= {name: [value] for value, name in self.classes.items()}
        lungs_ml = _lungs_ml(prediction, truth) if self.whole != "lungs" else None
        for name, values in parts.items():
            ours, theirs = _select(mask, found.intersection(values)), _select(label, true.intersection(values))
            probability = infection_probability(maps) if maps and name == self.whole else maps.get(name)
            if labelled is not None:
                figures = overlap(ours[labelled], theirs[labelled])
            else:
                figures = overlap(ours, theirs) | _map_figures(ours, probability, theirs)
                if len(label) > 1 and truth.grid.measured:
                    figures |= volumes(ours, theirs, truth.grid, lungs_ml)
                    if "dice" in figures:
                        figures["surface_dice"] = surface_dice(ours, theirs, truth.grid, self.tolerance_mm)
            self._scores.append(
                Score(case=truth.name, patient=truth.patient, label=name, figures=figures, seen=truth.seen)
            )

    @property
    def scores(self) -> list[Score]:
        by_class = not self._classless_side()
        return [score for score in self._scores if by_class or score.label == self.whole]

    @property
    def notes(self) -> list[str]:
        """What a reader must know to understand the figures."""
        notes = [note for note in dict.fromkeys(self._notes) if note]
        for side, values in self._values.items():
            if not self.binary and (others := ", ".join(map(str, sorted(values - self.foreground)))):
                notes.append(f"In the {side}, these values are no class and count as background: {others}.")
        if self._scores and not self._values["predictions"]:
            notes.append("Every prediction is empty. Check that masks were not given as probability maps.")
        if side := self._classless_side():
            notes.append(f"The {side} do not tell the classes apart, so they are scored only as {self.whole}.")
        return notes

    def _classless_side(self) -> str:
        sides = ["labels"] if self.classes_predicted else ["labels", "predictions"]
        classless = (side for side in sides if not tells_classes_apart(self._values[side], self.classes))
        return next(classless, "") if self.classes else ""


def _name_of_whole(labels: dict[int, str]) -> str:
    if len(labels) == 1:
        return next(iter(labels.values()))
    if labels in (LUNG_LABELS, LOBE_LABELS):
        return "lungs"
    return "infection" if labels == INFECTION_LABELS else "any class"


def _select(mask: np.ndarray, values: Collection[int]) -> np.ndarray:
    selected = np.zeros(mask.shape, bool)
    for value in values:
        selected |= mask == value
    return selected


def _lungs_ml(prediction: Prediction, truth: Truth) -> tuple[float, float] | None:
    """The predicted and the true lungs' volumes. Either stands in for the other."""
    known = [float(truth.grid.slice_ml(lungs).sum()) for lungs in (prediction.lungs, truth.lungs) if lungs is not None]
    return (known[0], known[-1]) if known else None


def _map_figures(mask: np.ndarray, probability: np.ndarray | None, truth: np.ndarray) -> dict[str, float]:
    """A single slice gets all of Inf-Net's figures; a scan gets Sα, Eφ and MAE, over the slices that hold the class."""

    def stretched(index: int) -> np.ndarray:
        return mask[index].astype(float) if probability is None else stretch(probability[index])

    if len(truth) == 1:
        return structure(stretched(0), truth[0]) | sweep(stretched(0), truth[0])
    slices = [structure(stretched(index), plane) for index, plane in enumerate(truth) if plane.any()]
    return {name: fmean(figures[name] for figures in slices) for name in slices[0]} if slices else {}
