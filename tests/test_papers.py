"""`benchmarks/papers.py`, whose tables stand in the docs. The records here are made up."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.papers import CLAIMS, ROWS

ROOT = Path(__file__).parents[1]


def papers(folder, *options):
    command = [sys.executable, ROOT / "benchmarks/papers.py", folder, "-o", folder, *options]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def leave_record(folder, row, fold, dice):
    scores = [
        {"case": f"{fold}-{at}", "patient": f"{fold}-{at}", "seen": False, "label": "infection"}
        | {"figures": {"dice": value}}
        for at, value in dice.items()
    ]
    record = {"row": row, "fold": fold, "settings": '{"epochs": 1}', "steps_done": 1, "ms_per_step": 1}
    record |= {"parameters": 1, "curve": [{"step": 1, "dice": 0.5}], "validation": scores}
    (folder / f"{row}.{fold}.json").write_text(json.dumps(record), encoding="utf-8")


def test_every_row_has_its_overlays_and_a_claim_to_test():
    assert all((ROOT / f"configs/{name}.json").exists() for row in ROWS.values() for name in row.overlays)
    compared = {row for claims in CLAIMS.values() for *pair, _ in claims.values() for row in pair}
    assert compared == {name for name, row in ROWS.items() if not row.headline}


def test_gains_pair_the_same_slices_on_the_folds_that_both_rows_have(tmp_path):
    for fold in (1, 2):
        leave_record(tmp_path, "fss", fold, {"a": 0.3, "b": 0.6, "c": 0.9})
        leave_record(tmp_path, "fss-skips", fold, {"c": 0.8, "a": 0.2, "b": 0.5})
    leave_record(tmp_path, "fss", 3, {"a": 0.0})
    (line,) = (line for line in papers(tmp_path, "--tables").stdout.splitlines() if "No skips" in line)
    assert "| +.100 (+.100 to +.100) |" in line and line.endswith("| +.100, +.100 |")


def test_the_larger_input_is_compared_only_where_it_is_larger(tmp_path):
    for row in ("fss-fine", "fss-half"):
        leave_record(tmp_path, row, 1, {"a": 0.3, "b": 0.6})
    assert "Twice the rows" in papers(tmp_path, "--tables").stdout
    full = papers(tmp_path, "--tables", "--full-size").stdout
    assert "fss-half" in full and "Twice the rows" not in full


def test_a_row_is_not_trained_beside_one_with_another_budget(tmp_path):
    leave_record(tmp_path, "fss", 1, {"a": 0.5})
    refused = papers(tmp_path, "--only", "fss-skips")
    assert refused.returncode == 1 and 'fss.1.json: was begun with {"epochs": 1}' in refused.stderr
    assert not (tmp_path / "work").exists()
