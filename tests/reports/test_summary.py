from dataclasses import replace

import numpy as np
import pytest

from lungseg_monai.core.grid import Grid
from lungseg_monai.reports.measurements import measure
from lungseg_monai.reports.summary import summarise
from tests.reports.phantom import arrays, picture, segmentation, upright_grid


def report_of(result):
    return summarise(result, measure(result), "case")


def by_zone(figures, key):
    return [zone[key] for zone in figures["zones"].values()]


def test_volumes_by_class_side_and_zone():
    report = report_of(segmentation())
    keys = ("lung_ml", "infection_ml", "ground_glass_ml", "consolidation_ml", "infection_percent")
    right, left = report["sides"]["right"], report["sides"]["left"]
    assert [report[key] for key in keys] == [600, 42, 30, 12, 7]
    assert [right[key] for key in keys] == [360, 30, 30, 0, 8.33]
    assert [left[key] for key in keys] == [240, 12, 0, 12, 5]
    assert by_zone(right, "infection_percent") == [25, 0, 0]
    assert by_zone(left, "infection_percent") == [0, 0, 15]
    assert by_zone(report, "lung_ml") == [200, 200, 200]
    assert (report["partial"], report["warnings"]) == (False, [])


def test_apex_to_base_runs_downwards_and_is_null_where_a_lung_does_not_reach():
    levels = report_of(segmentation())["apex_to_base"]
    assert levels["right"]["ground-glass"] == [25] * 4 + [0] * 8
    assert levels["left"]["consolidation"] == [None, 0, 0, 0, 0, 0, 5, 15, 15, 15, None, None]


def test_a_slice_on_a_zone_border_is_shared():
    result = segmentation()
    result.lungs[2] = 0
    right = report_of(result)["sides"]["right"]
    assert by_zone(right, "lung_ml") == [106.67] * 3
    assert by_zone(right, "infection_ml") == [26.67, 3.33, 0]


def test_uneven_slices_count_by_their_true_positions():
    result = segmentation()
    offsets = np.array([0, 10, 20, 30, 40, 50, 60, 70, 75, 80, 85, 90, 95.0])
    grid = upright_grid(result.lungs.shape, offsets=offsets)
    report = report_of(replace(result, scan=replace(result.scan, grid=grid)))
    assert report["ground_glass_ml"] == 15
    assert report["sides"]["right"]["lung_ml"] == 72.5 * 4


@pytest.mark.parametrize("seed", range(8))
def test_any_storage_order_gives_the_same_report_and_parts_add_up(seed):
    random = np.random.default_rng(seed)
    result = segmentation()
    result.infection[:] = random.integers(0, 3, result.lungs.shape) * (result.lungs > 0)
    order, plain = random.permutation(3), result.scan.grid
    affine = np.eye(4)
    affine[:3, :3] = plain.affine[:3, order] * random.choice([-1, 1], 3)
    grid = Grid(shape=tuple(np.array(plain.shape)[order]), affine=affine)
    report = report_of(replace(result, scan=replace(result.scan, grid=grid)))
    assert report == report_of(result)
    assert sum(by_zone(report, "infection_ml")) == pytest.approx(np.count_nonzero(result.infection) * 0.2, abs=0.02)


def test_a_binary_model_has_no_figures_for_the_classes():
    report = report_of(segmentation(infection=np.minimum(arrays()[2], 1), labels={1: "infection"}))
    assert report["infection_ml"] == 42
    for figures in (report, report["sides"]["left"], report["zones"]["upper"]):
        assert figures["ground_glass_ml"] is figures["consolidation_ml"] is figures["consolidation_percent"] is None


def test_classes_go_by_name_not_by_value():
    report = report_of(segmentation(labels={1: "fibrosis", 2: "ground-glass"}))
    assert (report["ground_glass_ml"], report["consolidation_ml"]) == (12, None)
    assert report["classes"]["fibrosis"] == {"ml": 30, "percent": 5}


def test_a_picture_has_percentages_but_no_millilitres_or_zones():
    report = report_of(picture(ranges={"infection": (0.04, 0.06)}))
    assert report["infection_percent"] == 12.5
    assert report["lung_ml"] is report["infection_ml"] is report["zones"] is None
    assert report["ranges"] == {"infection": {"ml": None, "percent": [10, 15]}}
    assert report["partial"]


@pytest.mark.parametrize(
    ("crop", "edges"),
    [
        (np.s_[:9], ["top"]),
        (np.s_[3:], ["bottom"]),
        (np.s_[:, 8:20], ["front", "back"]),
        (np.s_[:, :, 9:], ["patient's right"]),
    ],
)
def test_lungs_cut_off_by_the_scan_are_partial(crop, edges):
    report = report_of(segmentation(crop=crop))
    assert (report["partial"], report["cut_edges"]) == (True, edges)
    assert report["warnings"][0].startswith("Partial lungs")


def test_a_tip_of_lung_in_the_last_slice_is_not_a_cut():
    result = segmentation(crop=np.s_[:12])
    result.lungs[11, 10, 10:12] = 1
    assert not report_of(result)["partial"]


def test_a_missing_lung_is_not_a_clear_one():
    _, lungs, infection = arrays()
    report = report_of(segmentation(lungs=lungs % 2, infection=infection % 2))
    assert report["sides"]["left"]["infection_percent"] is None
    assert by_zone(report["sides"]["left"], "infection_percent") == [None] * 3
    assert report["warnings"] == ["No left lung was found."]
