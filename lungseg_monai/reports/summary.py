"""The content of ``report.json``."""

from dataclasses import asdict
from typing import Any

from lungseg_monai import __version__
from lungseg_monai.core.result import Result
from lungseg_monai.reports.measurements import LEVELS, SIDES, ZONES, Measurements, percent

FORMAT_VERSION = 1
SOFTWARE = "lungseg-monai"
NOTICE = "Not a medical device. For research only: check the outlines against the scan before relying on any figure."

Report = dict[str, Any]


def summarise(result: Result, measured: Measurements, case: str) -> Report:
    by_side = measured.volumes.sum(axis=1)
    by_zone = measured.zones()

    def zones(volumes: Any) -> dict[str, Any] | None:
        return None if measured.single_slice else dict(zip(ZONES, map(measured.figures, volumes), strict=True))

    return {
        "format_version": FORMAT_VERSION,
        "case": case,
        **measured.figures(by_side.sum(axis=0)),
        "warnings": [*_coverage_warnings(measured), *result.scan.warnings],
        "partial": measured.single_slice or bool(measured.cut_edges),
        "cut_edges": list(measured.cut_edges),
        "sides": {
            name: {**measured.figures(by_side[side]), "zones": zones(by_zone[side])} for side, name in enumerate(SIDES)
        },
        "zones": zones(by_zone.sum(axis=0)),
        "apex_to_base": None if measured.single_slice else _apex_to_base(measured),
        "ranges": _ranges(result, measured),
        "labels": {str(value): name for value, name in result.findings.labels.items()},
        **_provenance(result),
    }


def summarise_mask(result: Result, case: str) -> Report:
    """The report of findings that are not infection: the volume of each class."""
    grid, found = result.scan.grid, result.findings
    volumes = {value: grid.slice_ml(found.voxels == value) for value in found.labels}
    classes = {
        found.labels[value]: {
            "value": value,
            "ml": round(float(slices.sum()), 2) if grid.measured else None,
            "slices": int((slices > 0).sum()),
        }
        for value, slices in volumes.items()
    }
    missed = [f"Nothing like {name} was found." for name, figures in classes.items() if not figures["slices"]]
    return {
        "format_version": FORMAT_VERSION,
        "case": case,
        "mask_ml": round(sum(float(slices.sum()) for slices in volumes.values()), 2) if grid.measured else None,
        "classes": classes,
        "warnings": [*missed, *result.scan.warnings],
        **_provenance(result),
    }


def _provenance(result: Result) -> Report:
    roles = {"mask": "few_shot"}
    return {
        **result.findings.facts,
        "series": result.scan.series,
        "models": {roles.get(name, name): asdict(model) for name, model in result.models.items()},
        "software": {"name": SOFTWARE, "version": __version__},
        "notice": NOTICE,
    }


def _apex_to_base(measured: Measurements) -> dict[str, Any]:
    return {
        side: {
            name: [percent(level[column], level[0]) for level in levels]
            for column, name in enumerate(measured.labels.values(), 1)
        }
        for side, levels in zip(SIDES, measured.between(measured.borders(LEVELS)), strict=True)
    }


def _ranges(result: Result, measured: Measurements) -> dict[str, Any] | None:
    if result.findings.ranges is None:
        return None
    lung = measured.volumes[:, :, 0].sum()
    return {
        name: {
            "ml": [measured.ml(bound) for bound in bounds] if measured.grid.measured else None,
            "percent": [percent(bound, lung) for bound in bounds],
        }
        for name, bounds in result.findings.ranges.items()
    }


def _coverage_warnings(measured: Measurements) -> list[str]:
    warnings = []
    if measured.single_slice:
        warnings.append("Partial lungs: this is one slice, so the figures describe that slice and not the whole lungs.")
    if measured.cut_edges:
        warnings.append(
            f"Partial lungs: the scan's edge cuts them off ({', '.join(measured.cut_edges)}), "
            "so volumes, percentages and zones describe only the part that was scanned."
        )
    for name, volumes in zip(SIDES, measured.volumes, strict=True):
        if not volumes.any():
            warnings.append(f"No {name} lung was found.")
    return warnings
