from dataclasses import replace

import numpy as np
import pytest

from lungseg_monai.core.grid import Grid
from lungseg_monai.core.result import LOBE_LABELS, LabelMap
from lungseg_monai.core.scan import Scan
from lungseg_monai.reports.measurements import measure
from lungseg_monai.reports.summary import lobe_score, summarise
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.read import read_scan
from tests.reports.phantom import arrays, picture, result_of, segmentation, upright_grid, with_anatomy, with_infection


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
    result = with_anatomy(segmentation())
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
    assert report["partial"]


def by_lobe(report, key):
    return [lobe[key] for lobe in report["lobes"].values()]


def test_lobes_score_and_effusion():
    report = report_of(with_anatomy(segmentation()))
    assert list(report["lobes"]) == ["right_upper", "right_middle", "right_lower", "left_upper", "left_lower"]
    assert by_lobe(report, "lung_ml") == [120] * 5
    assert by_lobe(report, "infection_percent") == [25, 0, 0, 0, 10]
    assert (by_lobe(report, "score"), report["severity_score"]) == ([3, 0, 0, 0, 2], 5)
    assert [region["effusion_ml"] for region in (report, *report["sides"].values())] == [48, 40, 8]
    assert report["summary"] == (
        "Opacities fill 7.0% of the lungs (42 ml), for a severity score of 5 of 25. They are mostly ground-glass, in "
        "both lungs, worst in the right upper lobe (25.0% of it) and mainly within 15 mm of the pleura; there is a "
        "pleural effusion of 40 ml on the right."
    )


def test_a_score_begins_at_its_percentage():
    shares = [0, 0.99, 1, 4.99, 5, 24.99, 25, 49.99, 50, 74.99, 75, 100]
    assert list(map(lobe_score, shares)) == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]


def test_what_has_no_map_is_null():
    report = report_of(segmentation())
    assert report["lobes"] is report["severity_score"] is report["effusion_ml"] is None
    assert report["sides"]["left"]["effusion_ml"] is None
    report = report_of(picture())
    assert report["lesions"] is report["mean_hu"] is report["histogram"] is report["thick_slices"] is None


def test_a_missing_lobe_has_no_figures_and_leaves_no_total():
    result = with_anatomy(segmentation())
    result.maps["lobes"].voxels[result.maps["lobes"].voxels == 2] = 3
    report = report_of(result)
    middle = report["lobes"]["right_middle"]
    assert middle.pop("classes")["ground-glass"] == {"ml": None, "percent": None}
    assert set(middle.values()) == {None} and report["severity_score"] is None
    assert report["warnings"] == ["No right middle lobe was found, so there is no total score."]


def test_lobes_that_leave_lung_out_get_a_warning():
    result = with_anatomy(segmentation())
    result.maps["lobes"].voxels[:, :11] = 0
    assert "leaves out 25% of the lungs" in report_of(result)["warnings"][0]


def test_the_bases_alone_have_no_zones_no_total_and_no_score_for_a_cut_lobe():
    result = with_anatomy(segmentation(crop=np.s_[:6]), np.s_[:6])
    report = report_of(result)
    assert report["lobes"] is None and "no figures by lobe" in report["warnings"][-1]
    report = report_of(result.with_maps(lobes=replace(result.maps["lobes"], origin="file")))
    assert report["zones"] is report["sides"]["right"]["zones"] is report["sides"]["left"]["zones"] is None
    assert (by_lobe(report, "score"), report["severity_score"]) == ([None, None, 0, None, None], None)
    assert "the lung in view" in report["summary"] and "worst" not in report["summary"]


def test_a_clipped_base_keeps_the_models_lobes_but_not_the_total():
    result = with_anatomy(segmentation(crop=np.s_[2:]), np.s_[2:])
    result.lungs[0, 10:] = result.maps["lobes"].voxels[0, 10:] = 0
    report = report_of(result)
    assert (by_lobe(report, "score"), report["severity_score"]) == ([3, 0, None, 0, 2], None)


def test_a_whole_lung_keeps_its_zones_beside_a_cut_one():
    report = report_of(segmentation(crop=np.s_[3:]))
    assert report["zones"] is report["sides"]["right"]["zones"] is None
    assert by_zone(report["sides"]["left"], "infection_percent") == [0, 0, 15]


def test_one_lung_in_view_is_partial_and_fluid_has_no_side():
    report = report_of(with_anatomy(segmentation(crop=np.s_[:, :, :20]), np.s_[:, :, :20]))
    assert (report["partial"], report["severity_score"], report["effusion_ml"]) == (True, None, 40)
    assert report["sides"]["left"]["effusion_ml"] is report["sides"]["left"]["mean_hu"] is None


def test_density_by_band_lobe_and_histogram():
    result = with_anatomy(segmentation())
    result.scan.hu[2:5, 6:26, 7:17] = [-951, -950, -501, -500, -101, -100, -100, 300, -3024, -850]
    report = report_of(result)
    lobe = report["lobes"]["right_lower"]
    assert lobe["density_percent"] == {"under_950": 20, "well_aerated": 30, "poorly_aerated": 20, "not_aerated": 30}
    assert (lobe["mean_hu"], report["sides"]["left"]["mean_hu"]) == (-477.7, -827.5)
    shares = report["histogram"]["percent"]["left"]
    assert {-1025 + 25 * index: share for index, share in enumerate(shares) if share} == {-850: 95, -400: 5}


@pytest.mark.parametrize("spacing", [(1, 0.8, 0.8), (2.5, 1.3, 0.9)])
def test_lesions_and_the_subpleural_share_of_a_ball(spacing):
    z, y, x = np.ogrid[tuple(slice(-46, 46, step) for step in spacing)]
    radius = np.sqrt(z**2 + y**2 + x**2)
    lungs = np.uint8(radius < 40)
    infection = np.uint8((radius < 8) | ((radius > 18) & (radius < 32)))
    infection[np.unravel_index(abs(radius - 37).argmin(), radius.shape)] = 2
    grid = Grid(shape=lungs.shape[::-1], affine=np.diag([-spacing[2], -spacing[1], spacing[0], 1]))
    scan = Scan(name="ball", kind="volume", hu=np.zeros(lungs.shape, np.int16), grid=grid)
    assert report_of(result_of(scan, lungs, infection))["lesions"] == {
        "count": 2,
        "largest_ml": pytest.approx(4 / 3 * np.pi * (32**3 - 18**3) / 1000, rel=0.01),
        "subpleural_percent": pytest.approx(100 * (32**3 - 25**3) / (32**3 - 18**3 + 8**3), abs=4),
    }


def test_the_edge_of_the_scan_is_not_pleura():
    result = segmentation(crop=np.s_[:7])
    result.infection[:] = 0
    result.infection[6, 12:18, 11:13] = 1
    assert report_of(result)["lesions"] == {"count": 1, "largest_ml": 2.4, "subpleural_percent": 0}


def test_a_trace_is_within_the_false_alarms_unless_a_person_drew_it():
    result = segmentation()
    result.infection[:] = 0
    assert report_of(result)["summary"] == "No opacity is marked in the lungs."
    result.infection[9, 8:15, 9:11] = 1
    report = report_of(result)
    assert report["within_false_alarms"] and "within the false alarms of clear lungs" in report["summary"]
    report = report_of(with_infection(result, origin="edit"))
    assert not report["within_false_alarms"] and "ground-glass, in the right lung" in report["summary"]
    assert report["origins"] == {"lungs": "model", "infection": "edit"}
    assert report["notes"][0] == "A model outlined the lungs. A person corrected the infection."


def test_real_lobes_add_up_and_only_thick_slices_get_a_note(data):
    scan = read_scan(data / "chests/lidc-9/image.nii.gz")
    lobes = read_mask(data / "chests/lidc-9/lobes.nii.gz", scan)
    result = result_of(scan, np.uint8(lobes > 0) + (lobes > 3), np.uint8(lobes == 2))
    report = report_of(result.with_maps(lobes=LabelMap(voxels=lobes, labels=LOBE_LABELS)))
    assert (by_lobe(report, "score"), report["severity_score"]) == ([0, 5, 0, 0, 0], 5)
    assert sum(by_lobe(report, "lung_ml")) == pytest.approx(scan.grid.slice_ml(lobes).sum(), abs=0.05)
    assert report["mean_hu"] == pytest.approx(scan.hu[lobes > 0].mean(), abs=0.5)
    assert not any("fissures" in note for note in report["notes"])
    assert "At 10 mm, the slices are too thick" in report_of(with_anatomy(segmentation()))["notes"][-1]
