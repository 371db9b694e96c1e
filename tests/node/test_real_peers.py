import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest

from lungseg_monai.cli.main import main
from tests.node.clinic import DICOMWEB_PLUGIN
from tests.reports.phantom import program


def test_a_day_with_dcmtk_and_orthanc_a_kill_and_an_outage(tmp_path, capsys):
    program("dcmdump"), program("Orthanc")
    if not DICOMWEB_PLUGIN.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs orthanc-dicomweb")
    # In a process namespace too, so that no server outlives the test.
    isolated = [program("unshare"), "--net", "--pid", "--kill-child", "--map-root-user", sys.executable]
    command = [*isolated, "-m", "tests.node.clinic", tmp_path]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=400)
    log = "".join(path.read_text() for path in tmp_path.glob("node-*.log"))
    assert run.returncode == 0, run.stderr + log

    assert "sent to ARCHIVE" in log and not any(word in log for word in ("Lovelace", "MRN4711", "Traceback"))
    assert main(["status", str(tmp_path / "out")]) == 0
    assert "The node is stopped: 0 waiting, 0 unsent, 1 failed, 2 done." in capsys.readouterr().out
    with (tmp_path / "out/cohort.csv").open(encoding="utf-8-sig") as table:
        assert sorted(row["status"] for row in csv.DictReader(table)) == ["done", "done", "failed"]
