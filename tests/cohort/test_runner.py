import gc
import shutil
from dataclasses import dataclass

import pytest

from lungseg_monai.cohort.runner import run_cohort
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.read import read_scan
from tests.cohort.looking import contents, statuses, table, visible
from tests.cohort.threshold_job import ThresholdJob
from tests.dicom_files import write_series


def run(inputs, output, **options):
    return {outcome.name: outcome.status for outcome in run_cohort(ThresholdJob(**options), inputs, output)}


def test_a_bad_case_fails_alone_and_the_models_load_once(scans, out, tmp_path):
    (scans / "b.nii.gz").write_bytes((scans / "b.nii.gz").read_bytes()[:4000])

    a, b, c = run_cohort(ThresholdJob(loads=tmp_path / "loads"), scans, out)

    assert visible(out) == ["a", "c", "cohort.csv", "index.html"]
    assert statuses(out) == {"a": "done", "b": "failed", "c": "done"}
    assert "b.nii.gz" in b.reason and table(out)["b"]["reason"] == b.reason
    assert float(table(out)["c"]["lung_ml"]) == c.report["lung_ml"] != a.report["lung_ml"]
    assert len((tmp_path / "loads").read_text().split()) == 1
    with pytest.raises(InputError, match="b.nii.gz"):
        _ = b.report


def test_an_unexpected_error_fails_one_case(scans, out):
    class Faulty(ThresholdJob):
        def find(self, scan):
            return 1 / 0 if scan.name == "a" else super().find(scan)

    outcomes = run_cohort(Faulty(), scans, out)

    assert [outcome.status for outcome in outcomes] == ["failed", "done", "done"]
    assert "ZeroDivisionError" in outcomes[0].reason


def test_a_rerun_redoes_only_what_has_changed(scans, out, tmp_path):
    run(scans, out)
    before = contents(out)
    assert set(run(scans, out, loads=tmp_path / "loads", device="cpu").values()) == {"skipped"}
    assert contents(out) == before and not (tmp_path / "loads").exists()

    shutil.copy(scans / "c.nii.gz", scans / "a.nii.gz")
    (out / "b" / "lungs.nii.gz").unlink()
    assert run(scans, out) == {"a": "done", "b": "done", "c": "skipped"}
    assert table(out)["a"]["lung_ml"] == table(out)["c"]["lung_ml"]
    assert contents(out)["b/lungs.nii.gz"] == before["b/lungs.nii.gz"]


@pytest.mark.parametrize("change", [{"level": -500}, {"rescale": (1, 5)}, {"bundle": "dbfnet"}])
def test_other_options_redo_a_case(scans, out, change):
    run(scans / "a.nii.gz", out)
    assert run(scans / "a.nii.gz", out, **change) == {"a": "done"}
    assert run(scans / "a.nii.gz", out, **change) == {"a": "skipped"}


def test_force_redoes_a_finished_case(scans, out):
    run(scans / "a.nii.gz", out)
    assert run_cohort(ThresholdJob(), scans / "a.nii.gz", out, force=True)[0].status == "done"


def test_a_case_that_now_fails_loses_its_place_but_not_its_files(scans, out):
    run(scans, out)
    earlier = contents(out / "a")

    assert run(scans / "a.nii.gz", out, level=-2000) == {"a": "failed"}
    assert visible(out) == ["b", "c", "cohort.csv", "index.html"]
    assert statuses(out) == {"a": "failed", "b": "done", "c": "done"}
    assert contents(out / ".lungseg/outdated/a") == earlier

    assert run(scans, out) == {"a": "done", "b": "skipped", "c": "skipped"}
    assert set(statuses(out).values()) == {"done"}


def test_a_model_that_will_not_load_changes_nothing(scans, out):
    class Broken(ThresholdJob):
        def load(self):
            raise InputError("damaged weights")

    run(scans, out)
    before = contents(out)
    with pytest.raises(InputError, match="damaged weights"):
        run_cohort(Broken(level=-500), scans, out)
    assert contents(out) == before


@pytest.mark.parametrize(("level", "status"), [(-500, "done"), (-2000, "failed")])
def test_the_users_changes_and_additions_survive(scans, out, level, status):
    run(scans, out)
    (out / "a/lungs.itksnap.txt").write_text("corrected")
    (out / "a/edited-lungs.itksnap.txt").write_text("corrected last week")
    (out / "a/notes").mkdir()
    (out / "a/notes/read.txt").write_text("mine")
    assert run(scans, out)["a"] == "skipped"
    assert (out / "a/lungs.itksnap.txt").read_text() == "corrected"

    [outcome] = run_cohort(ThresholdJob(level=level), scans / "a.nii.gz", out)

    assert outcome.status == statuses(out)["a"] == status
    assert (out / "a/report.json").exists() == (out / "a/lungs.itksnap.txt").exists() == (status == "done")
    assert (out / "a/edited-2-lungs.itksnap.txt").read_text() == "corrected" and "edited-2-lungs" in outcome.notes[0]
    assert (out / "a/edited-lungs.itksnap.txt").read_text() == "corrected last week"
    assert (out / "a/notes/read.txt").read_text() == "mine"
    assert run(scans, out)["a"] == "done"


def test_a_result_that_the_user_has_renamed_or_copied_is_theirs(scans, out):
    run(scans, out)
    kept = [(out / "a").rename(out / "a-before"), shutil.copytree(out / "b", out / "b-before")]
    before = [contents(folder) for folder in kept]

    assert run(scans, out, level=-500) == statuses(out) == {"a": "done", "b": "done", "c": "done"}
    assert [contents(folder) for folder in kept] == before


def test_edited_figures_never_reach_the_table(scans, out):
    run(scans / "a.nii.gz", out)
    (out / "a/report.json").write_text("{}")
    run(scans / "b.nii.gz", out)
    assert statuses(out) == {"a": "failed", "b": "done"}


def test_a_folder_or_table_that_is_not_ours_is_kept(scans, out, capsys):
    (out / "A").mkdir(parents=True)
    (out / "A/report.json").write_text("mine")
    (out / "b").write_text("mine")
    (out / "c").mkdir()
    (out / "cohort.csv").write_text("my patients")

    assert run(scans, out) == {"a-2": "done", "b-2": "done", "c": "done"}
    assert run(scans, out) == {"a-2": "skipped", "b-2": "skipped", "c": "skipped"}
    assert (out / "A/report.json").read_text() == (out / "b").read_text() == "mine"
    assert (out / "edited-cohort.csv").read_text() == "my patients" and "edited-cohort.csv" in capsys.readouterr().err
    assert len(visible(out)) == 8


def test_the_output_may_be_the_inputs_folder(scans):
    before = contents(scans)
    run(scans, scans)
    assert run(scans, scans) == {"a": "skipped", "b": "skipped", "c": "skipped"}
    assert before.items() <= contents(scans).items()


def test_an_input_inside_its_own_result_stays(scans, out):
    run(scans / "a.nii.gz", out)
    inside = shutil.copy(scans / "a.nii.gz", out / "a/ct.nii.gz")
    assert run([scans / "a.nii.gz", inside], out, level=-500) == {"a": "done", "ct": "done"}

    with pytest.raises(InputError, match="this run would replace it"):
        run([scans / "a.nii.gz", out / "a/lungs.nii.gz"], out)


def test_a_second_command_adds_to_the_table_and_replaces_no_other_input(scans, out, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    shutil.copy(scans / "c.nii.gz", other / "a.nii.gz")
    shutil.copy(scans / "c.nii.gz", other / "b.nii.gz")
    (scans / "b.nii.gz").write_text("bad")
    run(scans, out)
    first = contents(out / "a")

    assert run(other, out) == {"a-2": "done", "b-2": "done"}
    assert run([other / "a.nii.gz", scans / "a.nii.gz"], out) == {"a-2": "skipped", "a": "skipped"}
    assert contents(out / "a") == first
    assert statuses(out) == {"a": "done", "a-2": "done", "b": "failed", "b-2": "done", "c": "done"}

    shutil.rmtree(out / "c")
    run(other, out)
    assert "c" not in table(out)


def test_a_mistyped_path_does_not_keep_the_name(scans, out):
    assert run(scans / "typo/a.nii.gz", out) == {"a": "failed"}
    assert run(scans / "a.nii.gz", out) == {"a": "done"}
    assert statuses(out) == {"a": "done"}


def test_another_commands_result_is_not_replaced(scans, out):
    class Other(ThresholdJob):
        command = "other"

    run(scans / "a.nii.gz", out)
    assert run_cohort(Other(), scans / "a.nii.gz", out)[0].folder == out / "a-2"


def test_an_output_that_is_a_file_is_refused(scans):
    with pytest.raises(InputError, match="must be a folder"):
        run(scans, scans / "a.nii.gz")


def test_few_scans_are_in_memory_however_many_cases_there_are(scans, out):
    class Counted(Scan):
        alive = most = 0

        def __del__(self):
            Counted.alive -= 1

    @dataclass(frozen=True, kw_only=True)
    class Counting(ThresholdJob):
        def read(self, source):
            Counted.alive += 1
            Counted.most = max(Counted.most, Counted.alive)
            return Counted(**vars(super().read(source)))

        def find(self, scan):
            return 1 / 0 if scan.name[-1] in "01234" else super().find(scan)

    for index in range(12):
        shutil.copy(scans / "a.nii.gz", scans / f"copy-{index}.nii.gz")
    gc.disable()
    try:
        run_cohort(Counting(), scans, out)
    finally:
        gc.enable()
    assert Counted.most == 2


def test_a_dicom_folder_keeps_its_name_when_its_study_changes_or_goes(scans, out, tmp_path):
    export = tmp_path / "export"
    for name in "ab":
        shutil.rmtree(export, ignore_errors=True)
        write_series(export, read_scan(scans / f"{name}.nii.gz").hu, spacing=(5, 7.5, 7.5), patient=name)
        assert run(export, out) == {"export": "done"}

    shutil.rmtree(export)
    assert run(export, out) == {"export": "failed"}
    assert visible(out) == ["cohort.csv", "index.html"]


def test_two_links_to_one_file_keep_their_own_folders(scans, out):
    (scans / "link.nii.gz").symlink_to("a.nii.gz")
    run(scans, out)
    assert list(run(scans, out).items()) == [(name, "skipped") for name in ("a", "b", "c", "link")]


def test_results_are_drafted_with_the_permissions_of_the_output(scans, out):
    """On Windows a file keeps those of the folder that it was made in."""
    modes = set()

    class Watching(ThresholdJob):
        def write(self, result, folder, case):
            modes.update(above.stat().st_mode for above in (folder, *folder.parents) if above.is_relative_to(out))
            super().write(result, folder, case)

    run_cohort(Watching(), scans / "a.nii.gz", out)

    assert modes == {out.stat().st_mode}
