"""Cohorts on a real Dask cluster of two processes, on loopback."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from lungseg_monai import InputError, segment
from lungseg_monai.cohort import cluster as cluster_module
from lungseg_monai.cohort.runner import run_cohort
from lungseg_monai.scans.synthetic import synthetic_chest
from tests.cohort.looking import contents, held_process, statuses, visible
from tests.cohort.phantom_job import PhantomJob, save, save_scan, truth
from tests.cohort.threshold_job import ThresholdJob

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with distributed.LocalCluster(
        host="127.0.0.1",
        n_workers=2,
        threads_per_worker=2,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0", "allowed_failures": 1},
        memory_limit=None,
        local_directory=str(tmp_path_factory.mktemp("dask")),
    ) as cluster:
        yield cluster.scheduler_address


def results(output):
    return {name: content for name, content in contents(output).items() if not name.startswith(".lungseg/")}


def test_the_files_are_a_local_runs_and_models_load_once_a_worker(scheduler, scans, out, tmp_path, monkeypatch):
    for index in range(6):
        (scans / f"copy-{index}.nii.gz").write_bytes((scans / "a.nii.gz").read_bytes())
    (scans / "b.nii.gz").write_text("bad")
    monkeypatch.chdir(tmp_path)
    job = ThresholdJob(level=-410)

    run_cohort(job, "scans", "local")
    run_cohort(replace(job, loads=tmp_path / "loads"), "scans", out, scheduler=scheduler)

    assert results(out) == results(tmp_path / "local")
    assert list(statuses(out).values()).count("done") == 8
    loads = (tmp_path / "loads").read_text().split()
    assert len(loads) == len(set(loads)) <= 2 and str(os.getpid()) not in loads


def test_the_run_finishes_when_a_worker_is_killed(scheduler, scans, out, tmp_path):
    marker = tmp_path / "b"
    marker.touch()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_cohort, ThresholdJob(level=-420, hold=tmp_path), scans, out, scheduler=scheduler)
        try:
            os.kill(held_process(marker), signal.SIGKILL)
        finally:
            marker.unlink()
        assert [outcome.status for outcome in running.result(300)] == ["done"] * 3
    assert visible(out) == ["a", "b", "c", "cohort.csv", "index.html"]


def test_a_case_that_kills_every_worker_fails_alone(scheduler, scans, out):
    class Deadly(ThresholdJob):
        def find(self, scan):
            return os._exit(1) if scan.name == "a" else super().find(scan)

    outcomes = run_cohort(Deadly(level=-430), scans, out, scheduler=scheduler)

    assert [outcome.status for outcome in outcomes] == ["failed", "done", "done"]
    assert "every worker that took it died" in outcomes[0].reason


def test_a_worker_with_other_models_is_refused(scheduler, scans, out):
    class Different(ThresholdJob):
        def depends_on(self):
            return {"process": os.getpid()}

    with pytest.raises(InputError, match="other models"):
        run_cohort(Different(), scans, out, scheduler=scheduler)
    assert visible(out) == []


def test_real_models_give_a_local_runs_masks_and_figures(scheduler, out, tmp_path):
    scan = synthetic_chest(shape=(8, 160, 160)).save(tmp_path / "chest.nii.gz")
    [local] = segment(scan, tmp_path / "local", device="cpu")
    [remote] = segment(scan, out, device="cpu", scheduler=scheduler)

    assert remote.report == local.report
    assert visible(remote.folder) == visible(local.folder)
    for name in ("lungs.nii.gz", "infection.nii.gz"):
        assert (remote.folder / name).read_bytes() == (local.folder / name).read_bytes()


def test_a_scheduler_that_does_not_answer_is_named(scans, out, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match=f"{address}: no Dask scheduler"):
            run_cohort(ThresholdJob(), scans, out, scheduler=address)


def test_workers_take_given_masks_and_edits(scheduler, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan, job = save_scan(tmp_path / "a.nii.gz"), PhantomJob(lungs="masks")
    save(tmp_path / "masks/a.nii.gz", truth("lungs") == 1)
    assert run_cohort(job, scan, out, scheduler=scheduler)[0].report["lung_ml"] == 360

    edit = save(out / "a/infection.nii.gz", truth("infection")[1:])
    assert run_cohort(job, scan, out, scheduler=scheduler)[0].reason.startswith(f"{edit}: is on another grid")
    save(edit, truth("infection") * 0)
    report = run_cohort(job, scan, out, scheduler=scheduler)[0].report
    assert (report["infection_ml"], report["origins"]["infection"], report["origins"]["lungs"]) == (0, "edit", "file")
