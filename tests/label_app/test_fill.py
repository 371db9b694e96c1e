"""The few-shot model, called as 3D Slicer's scribbles panel calls it."""

import numpy as np
import pytest

from lungseg_monai.bundle.loaded import open_bundle
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.write import write_mask
from tests.data_sets import dice, only
from tests.label_app.serving import save, upright

SCRIBBLES = ["background_scribbles", "foreground_scribbles"]


def update(slicer, chest, scan, segments, selected, roi=()):
    file, names = slicer.export(segments, chest.scan.grid, SCRIBBLES)
    label_info = [{"name": name, "id": value} for value, name in enumerate(names, 1)]
    params = {"label_info": label_info, "selected_label_name": selected, "roi": list(roi)}
    values, _, _ = slicer.infer("fss_ncov", scan, params, label_in=file)
    return read_scan(next(slicer.studies.glob(f"{scan}.*"))).grid.to_upright(values)


def test_an_outlined_slice_of_the_selected_segment_fills_the_scan(slicer, chest):
    assert slicer.client.info()["models"]["fss_ncov"]["type"] == "scribbles"
    outline = only(2, chest.lungs > 0)
    mask = update(
        slicer, chest, "turned 1.2 é", {"left lung": outline, "right lung": only(0, chest.lungs >= 0)}, "left lung"
    )
    case = open_bundle("fss_ncov").run({"image": chest.scan, "supports": [{"mask": outline.view(np.uint8)}]})
    np.testing.assert_array_equal(mask, case["mask"])
    np.testing.assert_array_equal(mask[2], outline[2])
    assert dice(mask[[1, 3]] > 0, chest.lungs[[1, 3]] > 0) > 0.8


def test_scribbles_come_before_the_segment_and_the_box_limits_the_result(slicer, chest):
    lungs, (columns, rows, _) = chest.lungs > 0, chest.scan.grid.shape
    drawn = {
        "ground-glass": only(0, chest.lungs >= 0),
        "foreground_scribbles": only(2, lungs),
        "background_scribbles": only(1, chest.lungs >= 0),
    }
    mask = update(slicer, chest, "chest", drawn, "ground-glass", roi=[columns // 2, -9, 0, rows, 0, 4])
    np.testing.assert_array_equal(mask[2], lungs[2] * (np.arange(columns) <= columns // 2))
    assert not mask[1].any() and not mask[0].all()


def test_a_segment_called_none_clears_its_slice_and_is_no_class(slicer, chest):
    dab = np.zeros(chest.lungs.shape, bool)
    dab[3, :4, :4] = True
    mask = update(slicer, chest, "chest", {"lungs": only(2, chest.lungs > 0), "None": dab}, "lungs")
    assert mask[1].any() and not mask[3].any() and mask.max() == 1


def test_a_script_gets_every_value_back(slicer, chest):
    outlines = only(2, chest.infection) * np.uint8(7)
    file = save(slicer.folder / "outlines.nii.gz", outlines, chest.scan.grid)
    mask = upright(slicer.client.infer("fss_ncov", "chest", {}, label_in=str(file))[0])
    np.testing.assert_array_equal(mask[2], outlines[2])
    assert set(np.unique(mask)) == {0, 7, 14}


def test_a_script_may_name_its_classes_and_its_none_in_the_file(slicer, chest):
    outlines = only(2, chest.lungs > 0) * np.uint8(4)
    outlines[3, 0, 0] = 9
    file = write_mask(outlines, chest.scan.grid, slicer.folder / "named", {4: "air", 9: "none"})
    result, answer = slicer.client.infer("fss_ncov", "chest", {}, label_in=str(file))
    assert answer["label_names"] == {"air": 4} and upright(result)[1].any() and not upright(result)[3].any()


def test_an_empty_segment_is_refused(slicer, chest):
    with pytest.raises(slicer.Refused) as refusal:
        update(slicer, chest, "chest", {"right lung": chest.lungs == 1}, "consolidation")
    assert "outline consolidation on a few axial slices" in refusal.value.msg
