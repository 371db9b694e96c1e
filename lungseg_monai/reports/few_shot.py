"""The files of a few-shot result."""

import json
from dataclasses import asdict
from pathlib import Path

from lungseg_monai import __version__
from lungseg_monai.inference.few_shot_result import FewShotResult
from lungseg_monai.reports.summary import FORMAT_VERSION, NOTICE, SOFTWARE, Report
from lungseg_monai.scans.write import write_mask


def write_few_shot(result: FewShotResult, folder: Path, case: str) -> Report:
    """Writes ``mask`` and ``report.json`` into an existing folder, and returns the report."""
    grid = result.scan.grid
    write_mask(result.mask, grid, folder / "mask", result.labels)
    volumes = {value: grid.slice_ml(result.mask == value) for value in result.labels}
    classes = {
        result.labels[value]: {
            "value": value,
            "ml": round(float(slices.sum()), 2) if grid.measured else None,
            "slices": int((slices > 0).sum()),
        }
        for value, slices in volumes.items()
    }
    missed = [f"Nothing like {name} was found." for name, figures in classes.items() if not figures["slices"]]
    report = {
        "format_version": FORMAT_VERSION,
        "case": case,
        "mask_ml": round(sum(float(slices.sum()) for slices in volumes.values()), 2) if grid.measured else None,
        "classes": classes,
        "warnings": [*missed, *result.warnings, *result.scan.warnings],
        "support_slices": result.support_slices,
        "own_slices": result.own_slices,
        "series": result.scan.series,
        "models": {role: asdict(model) for role, model in result.models.items()},
        "software": {"name": SOFTWARE, "version": __version__},
        "notice": NOTICE,
    }
    (folder / "report.json").write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    return report
