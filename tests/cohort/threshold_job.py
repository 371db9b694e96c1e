"""A quick job with no network, for testing the runner. Also a script, for the tests that need a process to stop."""

import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungseg_monai.cohort.job import Job
from lungseg_monai.cohort.runner import run_cohort
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import LUNG_LABELS
from lungseg_monai.reports.measurements import measure
from lungseg_monai.reports.summary import summarise
from lungseg_monai.scans.write import write_mask
from tests.reports.phantom import result_of


@dataclass(frozen=True, kw_only=True)
class ThresholdJob(Job):
    """
    Args:
        loads: a file that gets a line with the process id each time that the job loads.
        hold: a folder. Half-way through writing, a case waits while a file of its name is there.
        padding: the size of one more file.
    """

    command = "threshold"

    level: int = -400
    loads: Path | None = None
    hold: Path | None = None
    padding: int = 0

    def depends_on(self):
        return super().depends_on() | {"level": self.level}

    def load(self):
        if self.loads:
            with self.loads.open("a") as file:
                print(os.getpid(), file=file)
        return self.find

    def find(self, scan, given=None):
        lungs = ((scan.hu < self.level) & (scan.hu > -930)).astype(np.uint8)
        if not lungs.any():
            raise InputError(f"{scan.name}: no lungs.")
        return result_of(scan=scan, lungs=lungs, infection=np.zeros_like(lungs), models={})

    def write(self, result, folder, case):
        write_mask(result.lungs, result.scan.grid, folder / "lungs", LUNG_LABELS)
        (folder / "report.json").write_text(json.dumps(summarise(result, measure(result), case)))
        if self.hold and (self.hold / case).exists():
            with (self.hold / case).open("a") as file:
                print(os.getpid(), file=file)
            while (self.hold / case).exists():
                time.sleep(0.02)
        (folder / "padding").write_bytes(bytes(self.padding))


if __name__ == "__main__":
    options = json.loads(sys.argv[1])
    hold = options.pop("hold", None)
    outcomes = run_cohort(ThresholdJob(hold=hold and Path(hold), **options), sys.argv[3:], sys.argv[2])
    print(json.dumps({outcome.name: outcome.reason or outcome.status for outcome in outcomes}))
