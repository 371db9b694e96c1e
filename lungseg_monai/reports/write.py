"""Every file of one case."""

import json
import re
from pathlib import Path

from lungseg_monai.inference.result import LUNG_LABELS, Segmentation
from lungseg_monai.reports.masks import write_map, write_mask
from lungseg_monai.reports.measurements import measure
from lungseg_monai.reports.summary import Report, summarise


def write_results(result: Segmentation, folder: Path, *, case: str | None = None) -> Report:
    """Write a case's files into an existing folder, and return the content of ``report.json``, which comes last.

    Args:
        case: what the reports call the case; the scan's name by default.
    """
    measured = measure(result)
    report = summarise(result, measured, case or result.scan.name)
    _write_arrays(result, folder)
    text = json.dumps(report, indent=2, allow_nan=False)
    (folder / "report.json").write_text(text + "\n", encoding="utf-8")
    return json.loads(text)


def _write_arrays(result: Segmentation, folder: Path) -> None:
    grid = result.scan.grid
    write_mask(result.lungs, grid, folder / "lungs", LUNG_LABELS)
    write_mask(result.infection, grid, folder / "infection", result.labels)
    if result.probabilities is not None:
        for value, name in result.labels.items():
            word = re.sub(r"[^a-z0-9]+", "_", name.lower())[:40]
            stem = folder / f"probability_{value}_{word}".rstrip("_")
            write_map(result.probabilities[name], grid, stem, f"probability of {name}")
    if result.uncertainty is not None:
        write_map(result.uncertainty, grid, folder / "uncertainty", "entropy of infected or not, in bits")
