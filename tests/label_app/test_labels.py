"""Which model a submitted label teaches."""

import numpy as np
import pytest

from lungseg_monai.core.result import UNKNOWN_CLASS
from tests.label_app.serving import save, upright

pytestmark = pytest.mark.usefixtures("unlabelled")


def filed(slicer, scan="chest"):
    return {path.parent.name: upright(path) for path in slicer.studies.glob(f"labels/final-*/{scan}.*")}


def segments(chest):
    lungs = {"right lung": chest.lungs == 1, "left lung": chest.lungs == 2}
    return lungs, {"ground-glass": chest.infection == 1, "consolidation": chest.infection == 2}


def send(slicer, chest, label, **options):
    return slicer.client.save_label("chest", str(save(slicer.folder / "label.nii", label, chest.scan.grid)), **options)


def test_lungs_teach_only_lungs_and_a_later_infection_label_leaves_them(slicer, chest):
    lungs, infection = segments(chest)
    assert slicer.submit("chest", lungs, chest.scan.grid)["trains"] == ["lungs", "chest"]
    refusal = slicer.call("POST", "/train/infection")
    assert refusal.status_code == 400
    assert "has no label to learn from" in refusal.json()["detail"]

    trains = slicer.submit("chest", infection, chest.scan.grid)["trains"]
    assert "infection" in trains and "lungs" not in trains
    anatomy = dict.fromkeys(["final-lungs", "final-chest"], chest.lungs)
    np.testing.assert_equal(filed(slicer), {**anatomy, "final-infection": chest.infection})


def test_infection_leaves_no_holes_in_the_lungs(slicer, chest):
    lungs, infection = segments(chest)
    slicer.submit("turned 1.2 é", lungs | infection, chest.scan.grid)
    whole = np.where(chest.infection > 0, UNKNOWN_CLASS, chest.lungs)
    anatomy = dict.fromkeys(["final-lungs", "final-chest"], whole)
    np.testing.assert_equal(filed(slicer, "turned 1.2 é"), {**anatomy, "final-infection": chest.infection})


def test_an_empty_label_is_a_clear_scan(slicer, chest):
    slicer.submit("chest", {}, chest.scan.grid)
    np.testing.assert_equal(filed(slicer), {"final-infection": 0 * chest.infection})


@pytest.mark.parametrize("kind", ["lungs", "infection"])
def test_a_label_without_names_goes_by_its_shape(slicer, chest, kind):
    send(slicer, chest, getattr(chest, kind))
    np.testing.assert_equal(filed(slicer), {f"final-{kind}": getattr(chest, kind)})


def test_one_that_could_be_either_needs_a_tag(slicer, chest):
    white_out = (chest.lungs > 0).astype(np.uint8)
    with pytest.raises(slicer.Refused) as refusal:
        send(slicer, chest, white_out)
    assert "could be lungs or infection" in refusal.value.msg
    assert not list(slicer.studies.glob("labels/final*/*"))
    send(slicer, chest, white_out, tag="final-infection")
    np.testing.assert_equal(filed(slicer), {"final-infection": white_out * UNKNOWN_CLASS})


@pytest.mark.parametrize("tag", ["final", "final-infection"])
def test_a_binary_mask_is_infection_of_unknown_class(slicer, chest, tag):
    binary = (chest.infection > 0).astype(np.uint8)
    send(slicer, chest, binary, tag=tag)
    np.testing.assert_equal(filed(slicer), {"final-infection": binary * UNKNOWN_CLASS})
    slicer.submit("chest", {"ground-glass": binary > 0}, chest.scan.grid)
    np.testing.assert_equal(filed(slicer), {"final-infection": binary})


def test_a_label_on_another_grid_is_refused(slicer, chest):
    with pytest.raises(slicer.Refused) as refusal:
        slicer.submit("other", segments(chest)[1], chest.scan.grid)
    assert "another grid" in refusal.value.msg
    assert not list(slicer.studies.glob("labels/final*/*"))
