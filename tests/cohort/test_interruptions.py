"""Real processes that are killed, interrupted, run side by side, or left without space."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from lungseg_monai.cohort.runner import run_cohort
from tests.cohort.looking import held_process, statuses, visible
from tests.cohort.threshold_job import ThresholdJob


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch, pytestconfig):
    monkeypatch.chdir(pytestconfig.rootpath)


def command(inputs, out, **options):

    return [sys.executable, "-m", "tests.cohort.threshold_job", json.dumps(options), str(out), str(inputs)]


@contextmanager
def held_at(case, inputs, out, **options):
    """A running command that has half written a case. Removing the file that comes with it lets it go on."""
    marker = out.with_name("hold") / case
    marker.parent.mkdir()
    marker.touch()
    with subprocess.Popen(
        command(inputs, out, hold=str(marker.parent), **options),
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            held_process(marker)
            yield process, marker
        finally:
            process.kill()


def drafts(out):
    return list((out / ".lungseg/drafts").iterdir())


def test_after_a_kill_a_rerun_does_the_rest(scans, out):
    run_cohort(ThresholdJob(level=-500), scans / "a.nii.gz", out)
    with held_at("b", scans, out):
        pass
    assert visible(out) == ["a"], "neither half a case nor a table with a's old figures"
    assert drafts(out)

    assert [outcome.status for outcome in run_cohort(ThresholdJob(), scans, out)] == ["skipped", "done", "done"]
    assert not drafts(out)


def test_ctrl_c_leaves_whole_cases_and_their_table(scans, out):
    with held_at("a", scans, out) as (process, marker):
        process.send_signal(signal.SIGINT)
        marker.unlink()
        assert process.wait(120) == -signal.SIGINT
    assert statuses(out)["a"] == "done" and "c" not in statuses(out)
    assert visible(out) == [*statuses(out), "cohort.csv", "index.html"]
    assert not drafts(out)


def test_two_commands_at_once_share_the_folder(scans, out, tmp_path):
    other = shutil.copy(scans / "b.nii.gz", tmp_path / "a.nii.gz")
    with held_at("a", scans, out) as (process, marker):
        [outcome] = run_cohort(ThresholdJob(), other, out)
        report = outcome.report
        marker.unlink()
        assert json.loads(process.communicate(timeout=120)[0]) == {"a-2": "done", "b": "done", "c": "done"}
    assert outcome.report == report
    assert statuses(out) == {"a": "done", "a-2": "done", "b": "done", "c": "done"}


def test_a_file_size_limit_leaves_no_result(scans, out):
    run_cohort(ThresholdJob(level=-500), scans / "a.nii.gz", out)
    printed = subprocess.check_output(
        command(scans, out, padding=200_000),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert all("could not be written" in reason for reason in json.loads(printed).values())
    assert visible(out) == ["cohort.csv", "index.html"] and not drafts(out)
    assert statuses(out) == {"a": "failed", "b": "failed", "c": "failed"}


def test_a_disk_that_fills_up_holds_only_whole_cases(scans, out, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = 'mount -t tmpfs -o size=1m tmpfs "$0"'
    if not shutil.which("unshare") or subprocess.run([*private, mount, disk], capture_output=True).returncode:
        pytest.skip("cannot mount a small disk here")

    script = f'{mount} && "$@" && cp -a "$0/out" "$0/.."'
    printed = subprocess.check_output([*private, script, disk, *command(scans, disk / "out", padding=400_000)])

    assert "No space left" in json.loads(printed)["c"]
    assert visible(out) == ["a", "b", "cohort.csv", "index.html"]
    assert statuses(out) == {"a": "done", "b": "done", "c": "failed"}
