"""Masks that are edited in a case's folder, or given from elsewhere. The model finds 42 ml of infection."""

import os
import shutil

import numpy as np
import pytest
import SimpleITK

from lungseg_monai.cohort.runner import run_cohort
from lungseg_monai.core.errors import InputError
from tests.cohort.looking import contents, table
from tests.cohort.phantom_job import PhantomJob, save, save_scan, truth

MORE = truth("infection")
MORE[2:4, 8:13, 9:14] = 2  # 52 ml in all


@pytest.fixture
def scan(tmp_path):
    return save_scan(tmp_path / "scans" / "a.nii.gz")


@pytest.fixture
def run(scan, out):
    return lambda force=False, **options: run_cohort(PhantomJob(**options), scan, out, force=force)[0]


@pytest.fixture
def mask(run):
    return run().folder / "infection.nii.gz"


def seen(outcome):
    return outcome.status, outcome.report["infection_ml"], outcome.report["origins"]["infection"]


def test_an_edit_is_taken_up_and_outlives_every_kind_of_rerun(run, mask, scan, out):
    edit = save(mask, MORE, np.float32).read_bytes()
    page = (out / "a/report.html").read_bytes()

    assert seen(run()) == ("done", 52, "edit")
    assert (table(out)["a"]["infection_ml"], table(out)["a"]["infection_origin"]) == ("52.0", "edit")
    assert (out / "a/report.html").read_bytes() != page
    assert seen(run()) == ("skipped", 52, "edit")
    assert seen(run(force=True)) == ("done", 52, "edit")

    os.utime(scan, (0, 0))
    models = run(version="2").report["models"]
    assert (models["lungs"]["version"], models["infection"]["version"]) == ("2", "1")

    away = scan.rename(scan.with_name("away"))
    assert run().status == run().status == "failed"
    away.rename(scan)
    assert seen(run()) == ("done", 52, "edit")
    assert mask.read_bytes() == edit and not list(out.rglob("edited-*"))


def test_an_edit_can_be_edited_undone_or_deleted(run, mask):
    save(mask, MORE)
    run()
    save(mask, MORE * (MORE == 2))
    assert seen(run()) == ("done", 22, "edit")
    save(mask, truth("infection"))
    assert seen(run()) == ("done", 42, "model")
    save(mask, MORE)
    run()
    mask.unlink()
    assert seen(run()) == ("done", 42, "model")


def test_an_edit_that_was_made_binary_is_not_called_ground_glass(run, mask):
    save(mask, MORE > 0)
    assert [run().report[key] for key in ("infection_ml", "ground_glass_ml", "consolidation_ml")] == [52, None, None]
    save(mask, MORE == 1)
    assert [run().report[key] for key in ("infection_ml", "ground_glass_ml", "consolidation_ml")] == [30, 30, 0]


def test_a_mask_that_is_only_saved_again_is_still_the_models(run, mask, out):
    save(mask, truth("infection"), np.int16)
    SimpleITK.WriteImage(SimpleITK.ReadImage(mask), copy := mask.with_name("infection.seg.nrrd"))
    assert seen(run()) == ("skipped", 42, "model")

    assert seen(run(lungs=save(out.parent / "less.nii.gz", truth("lungs") % 2))) == ("done", 30, "model")
    assert run(lungs=out.parent / "less.nii.gz").status == "skipped"
    assert copy.exists() and not list(out.rglob("edited-*"))


def test_an_edit_that_is_saved_in_slicers_own_format_counts(run, mask, tmp_path):
    SimpleITK.WriteImage(SimpleITK.ReadImage(save(tmp_path / "more.nii", MORE)), mask.with_name("infection.seg.nrrd"))
    assert seen(run()) == seen(run(force=True)) == ("done", 52, "edit")
    assert run().status == "skipped"

    save(mask, MORE % 2)
    assert "infection.nii.gz and infection.seg.nrrd both change" in run().reason


@pytest.mark.parametrize(
    ("name", "value", "figures"),
    [("lungs", 0, (560, 80, 32, 48)), ("lobes", 2, (600, 80, 42, 48)), ("effusion", 1, (560, 80, 32, 88))],
)
def test_each_mask_can_be_edited(run, mask, name, value, figures):
    voxels = truth(name)
    voxels[10, 6:26, 7:17] = value
    save(mask.with_name(f"{name}.nii.gz"), voxels)
    report = run().report
    found = report["lung_ml"], report["lobes"]["right_upper"]["lung_ml"], report["infection_ml"], report["effusion_ml"]
    assert found == figures and report["origins"][name] == "edit"
    assert run().status == "skipped"


def test_an_edit_of_another_scan_is_kept_but_not_used(run, mask, scan):
    edit = save(mask, MORE).read_bytes()
    run()
    save_scan(scan, shift=5)

    outcome = run()

    assert seen(outcome) == ("done", 42, "model") and "scan that has changed" in outcome.notes[0]
    assert mask.with_name("edited-infection.nii.gz").read_bytes() == edit
    assert run().status == "skipped"


def test_a_bad_edit_fails_its_case_until_it_is_mended(run, mask):
    edit = save(mask, MORE[1:]).read_bytes()
    assert f"{mask}: is on another grid" in run().reason and mask.read_bytes() == edit
    save(mask, MORE)
    assert seen(run()) == ("done", 52, "edit")


def test_an_edit_that_is_saved_while_its_case_runs_waits_for_the_next_run(run, mask, scan, out):
    class Meanwhile(PhantomJob):
        def write(self, result, folder, case):
            save(mask, MORE)
            super().write(result, folder, case)

    assert seen(run_cohort(Meanwhile(), scan, out, force=True)[0]) == ("done", 42, "model")
    assert seen(run()) == ("done", 52, "edit")


def test_an_edit_goes_before_the_given_mask_until_that_changes(run, out, tmp_path):
    given = save(tmp_path / "given.nii.gz", MORE)
    assert seen(run(infection=given)) == ("done", 52, "file")
    assert run(infection=given).status == "skipped"

    edit = save(out / "a/infection.nii.gz", MORE % 2).read_bytes()
    for path in (given, None, given, out / "a/infection.nii.gz"):
        assert seen(run(infection=path))[1:] == (30, "edit")

    save(given, MORE > 0)
    outcome = run(infection=given)
    assert seen(outcome) == ("done", 52, "file") and outcome.report["ground_glass_ml"] is None
    assert (out / "a/edited-infection.nii.gz").read_bytes() == edit
    assert seen(run()) == ("done", 42, "model")


def test_a_folder_of_masks_is_matched_by_name(scan, out, tmp_path):
    for name in ("b_0000", "c", "d"):
        shutil.copy(scan, scan.with_name(f"{name}.nii.gz"))
    masks = tmp_path / "masks"
    save(masks / "A_infection.nii", MORE)
    save(masks / "b.nii.gz", MORE % 2)
    save(masks / "c/infection.nii.gz", MORE * 0)
    before = contents(masks)

    *done, missing = run_cohort(PhantomJob(infection=masks), scan.parent, out)

    assert [outcome.report["infection_ml"] for outcome in done] == [52, 30, 0]
    assert "holds no mask for d" in missing.reason and contents(masks) == before


def test_masks_beside_their_scans_are_no_cases(scan, out):
    save(scan.with_name("a_infection.nii.gz"), MORE)
    [outcome] = run_cohort(PhantomJob(infection=scan.parent), scan.parent, out)
    assert seen(outcome) == ("done", 52, "file")


@pytest.mark.parametrize(
    ("path", "cause"), [("masks/x.nii", "there are 2 cases"), ("masks", "holds no mask"), ("none", "no such file")]
)
def test_masks_that_fit_no_case_change_nothing(scan, out, tmp_path, path, cause):
    shutil.copy(scan, scan.with_name("b.nii.gz"))
    save(tmp_path / "masks/x.nii", MORE)
    with pytest.raises(InputError, match=cause):
        run_cohort(PhantomJob(lungs=tmp_path / path), scan.parent, out)
    assert not out.exists()
