"""Ways to look at an output folder."""

import csv
import time


def table(output):
    with (output / "cohort.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def statuses(output):
    return {case: row["status"] for case, row in table(output).items()}


def visible(output):
    return sorted(path.name for path in output.iterdir() if not path.name.startswith("."))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def held_process(marker):
    """Wait until a ThresholdJob is held at this file, and give its process id."""
    deadline = time.monotonic() + 180
    while not marker.read_text().endswith("\n"):
        assert time.monotonic() < deadline, "the case was never reached"
        time.sleep(0.02)
    return int(marker.read_text().split()[0])
