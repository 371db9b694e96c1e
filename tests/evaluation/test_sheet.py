import numpy as np
import pytest

from lungseg_monai.core.grid import Grid
from lungseg_monai.core.result import INFECTION_LABELS
from lungseg_monai.evaluation.case import Prediction, Truth
from lungseg_monai.evaluation.figures import stretch, sweep
from lungseg_monai.evaluation.sheet import Score, ScoreSheet
from lungseg_monai.evaluation.summary import summarise


def picture(*values):
    """A slice with a 4×4 square of each value, side by side, above some background."""
    return np.kron([values, [0] * len(values)], np.ones((4, 4))).astype(np.uint8)[None]


def scored(*pairs, labels=INFECTION_LABELS, **settings):
    sheet = ScoreSheet(labels, **settings)
    for number, (mask, label) in enumerate(pairs):
        grid = Grid.of_picture(width=label.shape[2], height=label.shape[1])
        sheet.add(Prediction(mask=mask), Truth(name=str(number), patient=str(number), label=label, grid=grid))
    return sheet


def means(sheet, figure="dice"):
    return {mean.label: mean.mean for mean in summarise(sheet.scores) if mean.figure == figure}


def test_figures_by_hand_with_effusion_as_background():
    sheet = scored((picture(1, 1, 0, 2, 1), picture(1, 2, 2, 3, 0)))
    expected = {"dice": 4 / 7, "sensitivity": 2 / 3, "precision": 2 / 4, "specificity": 5 / 7, "mae": 3 / 10}
    assert {name: sheet.scores[0].figures[name] for name in expected} == pytest.approx(expected)
    assert means(sheet) == pytest.approx({"infection": 4 / 7, "ground-glass": 1 / 2, "consolidation": 0})
    assert "background: 3" in sheet.notes[0]


def test_a_miss_counts_in_dice_and_a_false_alarm_in_specificity():
    sheet = scored((picture(1, 2), picture(1, 2)), (picture(0, 0), picture(1, 0)), (picture(2, 0), picture(0, 0)))
    assert means(sheet) == means(sheet, "precision") == {"infection": 0.5, "ground-glass": 0.5, "consolidation": 1}
    assert means(sheet, "specificity")["infection"] == pytest.approx((1 + 1 + 3 / 4) / 3)


@pytest.mark.parametrize("value", [1, 255])
def test_binary_labels_give_no_figures_by_class(value):
    sheet = scored((picture(1, 2), picture(value, value)), (picture(0, 0), picture(0, 0)))
    assert means(sheet) == {"infection": 1}
    assert {score.label for score in sheet.scores} == {"infection"}
    assert "labels do not tell the classes apart" in sheet.notes[0]


def test_cases_of_unknown_class_are_left_out_of_the_classes():
    sheet = scored((picture(1, 2), picture(1, 2)), (picture(2, 1), picture(255, 2)))
    assert means(sheet) == {"infection": 1, "ground-glass": 1, "consolidation": 1}


def test_binary_predictions():
    pair = picture(1, 1, 0), picture(1, 2, 3)
    assert means(scored(pair, labels={1: "infection"})) == {"infection": 1}
    assert means(scored(pair, classes_predicted=False)) == {"infection": 1}
    assert means(scored(pair))["consolidation"] == 0
    assert means(scored(pair, binary=True)) == {"infection": 0.8}


def test_class_probabilities_add_up_to_the_foregrounds():
    sheet, label = ScoreSheet(INFECTION_LABELS), picture(1, 2)
    maps = {"ground-glass": picture(200, 128), "consolidation": picture(56, 127)}
    truth = Truth(name="a", patient="a", label=label, grid=Grid.of_picture(width=8, height=8))
    sheet.add(Prediction(mask=label * 0, probabilities=maps), truth)
    assert means(sheet, "mae")["infection"] == 0


@pytest.mark.parametrize("seed", range(5))
def test_the_sweep_is_the_mean_over_thresholds(seed):
    random = np.random.default_rng(seed)
    truth = random.random((9, 11)) < 0.3
    stretched = stretch(random.integers(20, 200, truth.shape, dtype=np.uint8))
    masks = [stretched >= threshold - 1e-12 for threshold in np.linspace(0, 1, 256)]
    dice = np.mean([2 * (mask & truth).sum() / (mask.sum() + truth.sum()) for mask in masks])
    assert sweep(stretched, truth)["sweep_dice"] == pytest.approx(dice)


@pytest.mark.parametrize(("axis", "within"), [(0, False), (1, True), (2, True)])
def test_whole_scans_are_measured_in_millimetres(axis, within):
    grid = Grid(shape=(20, 16, 8), affine=np.diag([-1.0, -2.0, 5.0, 1.0]))
    label = np.zeros((8, 16, 20), np.uint8)
    label[2:6, 4:9, 5:15] = 1
    mask = label | np.roll(label, 1, axis)
    sheet, lungs = ScoreSheet({1: "infection"}), np.ones_like(label)
    sheet.add(Prediction(mask=mask, lungs=lungs), Truth(name="a", patient="a", label=label, grid=grid))
    figures = sheet.scores[0].figures
    error = [0.5, 0.4, 0.2][axis]
    assert (figures["label_ml"], figures["volume_error_ml"]) == pytest.approx((2, error))
    assert figures["percent_error"] == pytest.approx(100 * error / 25.6)
    assert (figures["surface_dice"] == 1) == within


def test_intervals_draw_patients_not_cases():
    def interval(patients, copies):
        values = np.linspace(0, 1, patients).tolist() * copies
        (mean,) = summarise([Score(case="", patient=str(v), label="x", figures={"dice": v}) for v in values])
        return mean.low, mean.high

    error = 1.96 * np.linspace(0, 1, 40).std() / 40**0.5
    assert interval(40, 1) == pytest.approx((0.5 - error, 0.5 + error), abs=0.01)
    assert interval(40, 9) == pytest.approx(interval(40, 1))
    assert interval(4, 9) == (None, None)
