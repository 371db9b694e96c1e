import shutil

import nibabel as nib
import numpy as np
import pytest

from lungseg_monai.bundle.loaded import open_bundle
from lungseg_monai.bundle.locate import SHIPPED, find_bundle, model_info
from lungseg_monai.evaluation.figures import overlap
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import write_series
from tests.label_app.serving import save, upright


def test_one_label_improves_the_model_for_good(slicer, chest, unlabelled):
    """The label calls all infection consolidation, which no shipped model does."""
    grid, infected = chest.scan.grid, chest.infection > 0
    originals = [model_info(bundle) for bundle in (SHIPPED / "infection", slicer.folder / "mine")]
    before = grid.to_upright(slicer.infer("mine", "chest")[0])
    slicer.submit("chest", {"consolidation": infected}, grid)
    options = slicer.defaults("trainers", "mine") | {
        "max_epochs": 2,
        "steps": 8,
        "batch_size": 2,
        "learning_rate": 1e-3,
    }
    slicer.client.train_start("mine", options)
    task = slicer.wait("/train/")
    assert task["status"] == "DONE", task["details"]

    after = grid.to_upright(slicer.infer("mine", "chest")[0])
    old, new = (overlap(mask == 2, infected)["dice"] for mask in (before, after))
    assert new > old + 0.1
    name, stats = next(iter(slicer.client.info()["train_stats"].items()))
    assert (name, stats["epoch"], stats["total_epochs"]) == ("mine", 2, 2)
    assert (stats["dice_before"], stats["dice_after"]) == pytest.approx((old, new))
    assert [model_info(bundle) for bundle in (SHIPPED / "infection", slicer.folder / "mine")] == originals
    np.testing.assert_array_equal(grid.to_upright(slicer.infer("infection", "chest")[0]), before)

    # It is a whole bundle, and a new process of the app, as after a restart, uses it.
    (trained,) = slicer.studies.glob("lungseg-models/mine-*")
    np.testing.assert_array_equal(open_bundle(find_bundle(trained)).run({"image": chest.scan})["mask"], after)
    slicer.call("POST", "/batch/infer/mine?images=labeled", json={"label_tag": "retrained"}).raise_for_status()
    task = slicer.wait("/batch/infer")
    assert task["status"] == "DONE", task["details"]
    np.testing.assert_array_equal(upright(slicer.client.download_label("chest", "retrained")), after)


def test_a_label_copied_into_the_folder_is_sorted_before_training(slicer, chest, unlabelled):
    label = nib.Nifti1Image(chest.scan.grid.to_stored(chest.lungs), chest.scan.grid.affine)
    nib.save(label, slicer.studies / "labels" / "final" / "chest.nii.gz")
    answer = slicer.call("POST", "/train/mine?run_sync=true")
    assert "has no label to learn from" in answer.json()["detail"]
    np.testing.assert_array_equal(upright(slicer.studies / "labels" / "final-lungs" / "chest.nii.gz"), chest.lungs)


def test_a_dicom_folder_trains_with_a_binary_mask_that_was_copied_in(slicer, chest, unlabelled):
    folder, infected = slicer.studies / "series", chest.infection > 0
    write_series(folder, chest.scan.hu, positions=np.arange(len(infected)) * 40.0)
    grid = read_scan(folder).grid
    (slicer.studies / "labels/final-infection").mkdir(exist_ok=True)
    label = save(slicer.studies / "labels/final-infection/series.nii.gz", infected.view(np.uint8), grid)
    before = grid.to_upright(slicer.infer("mine", "series")[0])
    stats = slicer.call("POST", "/train/mine?run_sync=true", json={"max_epochs": 1, "steps": 1, "batch_size": 1}).json()
    label.unlink()
    shutil.rmtree(folder)
    assert (before == 2).any()
    assert stats["dice_before"] == pytest.approx(overlap(before > 0, infected)["dice"])


@pytest.mark.parametrize("options", [{"max_epochs": 0}, {"steps": 1.5}, {"learning_rate": "$1"}, {"start_over": "no"}])
def test_bad_options_are_refused_at_once(slicer, options):
    answer = slicer.call("POST", "/train/mine", json=options)
    assert answer.status_code == 400
    assert answer.json()["detail"].startswith(f"{next(iter(options))}: cannot be")
