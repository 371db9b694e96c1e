"""The content of ``report.json``."""

from bisect import bisect_right
from dataclasses import asdict
from typing import Any

import numpy as np

from lungseg_monai import __version__
from lungseg_monai.core.result import Result
from lungseg_monai.reports.density import HISTOGRAM_FROM, HISTOGRAM_STEP, density_figures, has_true_hu, histogram
from lungseg_monai.reports.impression import FALSE_ALARM_PERCENT, impression, notes
from lungseg_monai.reports.lesions import locate_findings
from lungseg_monai.reports.measurements import LEVELS, LOBES, SIDES, ZONES, Measurements, percent
from lungseg_monai.reports.wording import lobe_name

FORMAT_VERSION = 1
SOFTWARE = "lungseg-monai"
NOTICE = "Not a medical device. For research only: check the outlines against the scan before relying on any figure."

SCORE_FROM = (1, 5, 25, 50, 75)
"""The percentages from which a lobe scores 1 to 5, after Pan et al., Radiology 2020."""

FISSURES_MM = 3
"""Thicker slices do not show the fissures."""

_MOST_LOBELESS_PERCENT = 2

Report = dict[str, Any]


def summarise(result: Result, measured: Measurements, case: str) -> Report:
    by_side, by_zone = measured.volumes.sum(axis=1), measured.zones()
    densities = measured.densities * has_true_hu(result.scan)
    lesions, (effusion, *effusion_by_side) = locate_findings(result, measured)

    def zones(volumes: np.ndarray, *sides: str) -> dict[str, Any] | None:
        """Thirds of a lung that is cut off would not be its zones."""
        whole = all(map(measured.is_whole, sides))
        return dict(zip(ZONES, map(measured.figures, volumes), strict=True)) if whole else None

    lobes = _lobes(measured, densities) if measured.has_lobes else None
    scores = [lobe["score"] for lobe in (lobes or {}).values()]
    whole = measured.figures(by_side.sum(axis=0))
    report = {
        "format_version": FORMAT_VERSION,
        "case": case,
        "summary": "",
        **whole,
        "severity_score": sum(scores) if scores and None not in scores and not measured.partial else None,
        "effusion_ml": effusion,
        **density_figures(densities.sum(axis=(0, 1))),
        "lesions": lesions,
        "within_false_alarms": result.findings.origin == "model" and whole["infection_percent"] < FALSE_ALARM_PERCENT,
        "warnings": [*_coverage_warnings(result, measured), *result.scan.warnings],
        "partial": measured.partial,
        "cut_edges": list(measured.cut_edges),
        "thick_slices": _thickness(result) > FISSURES_MM + 0.05 if measured.grid.measured else None,
        "sides": {
            name: {
                **measured.figures(by_side[side]),
                "effusion_ml": effusion_by_side[side],
                **density_figures(densities[:, side].sum(axis=0)),
                "zones": zones(by_zone[side], name),
            }
            for side, name in enumerate(SIDES)
        },
        "lobes": lobes,
        "zones": zones(by_zone.sum(axis=0), *SIDES),
        "apex_to_base": None if measured.single_slice else _apex_to_base(measured),
        "histogram": _histogram(densities.sum(axis=0)),
        "ranges": _ranges(result, measured),
        "labels": {str(value): name for value, name in result.findings.labels.items()},
        **_provenance(result),
    }
    return report | {"summary": impression(report), "notes": notes(report, _thickness(result))}


def lobe_score(infected_percent: float) -> int:
    return bisect_right(SCORE_FROM, infected_percent)


def _lobes(measured: Measurements, densities: np.ndarray) -> dict[str, Any]:
    lobes = {}
    for value, name in enumerate(LOBES, 1):
        figures = measured.figures(measured.counted[value].sum(axis=(0, 1)))
        share = figures["infection_percent"]
        score = lobe_score(share) if share is not None and measured.is_whole(name) else None
        figures |= {"score": score, **density_figures(densities[value].sum(axis=0))}
        lobes[name] = _unknown(figures) if share is None else figures
    return lobes


def _unknown(figures: Any) -> Any:
    return {key: _unknown(value) for key, value in figures.items()} if isinstance(figures, dict) else None


def _histogram(by_side: np.ndarray) -> dict[str, Any] | None:
    if not by_side.any():
        return None
    shares = dict(zip(("both", *SIDES), map(histogram, (by_side.sum(axis=0), *by_side)), strict=True))
    return {"from_hu": HISTOGRAM_FROM, "step_hu": HISTOGRAM_STEP, "percent": shares}


def _thickness(result: Result) -> float:
    """The depth of a slice or the gap between two, whichever is more, in the plane that the scan was stored in."""
    spacings = (float(np.median(result.scan.grid.widths(axis))) for axis in range(3))
    return max(result.scan.series.get("thickness_mm") or 0, *spacings)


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
        "next_slice": None,
        **_provenance(result),
    }


def _provenance(result: Result) -> Report:
    roles = {"mask": "few_shot"}
    return {
        **result.findings.facts,
        "series": result.scan.series,
        "models": {roles.get(name, name): asdict(model) for name, model in result.models.items()},
        "origins": {name: found.origin for name, found in result.maps.items()},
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


def _coverage_warnings(result: Result, measured: Measurements) -> list[str]:
    warnings = []
    if measured.single_slice:
        warnings.append("Partial lungs: this is one slice, so the figures describe that slice and not the whole lungs.")
    if measured.cut_edges:
        warnings.append(
            f"Partial lungs: the scan's edge cuts them off ({', '.join(measured.cut_edges)}), "
            "so the figures describe only the part that was scanned."
        )
    warnings += [f"No {name} lung was found." for name in measured.missing_sides]
    if "lobes" in result.maps and not measured.has_lobes:
        warnings.append("Too little of the lungs is in view to tell the lobes apart, so there are no figures by lobe.")
    if measured.has_lobes:
        volumes = measured.counted[..., 0].sum(axis=(1, 2))
        if (lobeless := 100 * volumes[0] / volumes.sum()) > _MOST_LOBELESS_PERCENT:
            warnings.append(f"The lobe mask leaves out {lobeless:.0f}% of the lungs, and so do the lobes' figures.")
        if not measured.partial:
            missing = (lobe_name(name) for name, volume in zip(LOBES, volumes[1:], strict=True) if not volume)
            warnings += [f"No {name} was found, so there is no total score." for name in missing]
    return warnings
