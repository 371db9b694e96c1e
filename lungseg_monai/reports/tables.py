"""A report's figures as the tiles and tables that the page and the PDF both show."""

from collections.abc import Iterator
from dataclasses import dataclass

from lungseg_monai.reports.density import BANDS
from lungseg_monai.reports.lesions import SUBPLEURAL_MM
from lungseg_monai.reports.summary import SCORE_FROM, Report, lobe_score
from lungseg_monai.reports.wording import (
    BAND_NAMES,
    MISSING,
    capital,
    findings,
    hu_text,
    listing,
    ml_text,
    percent_text,
    regions,
    side_score,
)

_MOST_FINDINGS = 3
"""More would not fit across a phone or a sheet of paper, so they go on in another table."""


@dataclass(frozen=True)
class Tile:
    """One headline figure, and the finding whose colour it takes."""

    name: str
    figure: str
    notes: list[str]
    finding: str = ""


@dataclass(frozen=True)
class Row:
    """A lung, or a part of the lung above it. ``region`` is None for a lung that was not found."""

    name: str
    is_part: bool
    region: Report | None
    score: str = ""


@dataclass(frozen=True)
class Table:
    """``groups`` are the column headings with their units, and each row has a cell for each unit."""

    title: str
    groups: list[tuple[str, list[str]]]
    rows: list[tuple[Row, list[str]]]
    note: str = ""


def tiles(report: Report) -> list[Tile]:
    made = []
    for name, values in findings(report).items():
        notes = ["of the lung" if values["ml"] is None else f"of the lung, {ml_text(values['ml'])} ml"]
        if likely := (report["ranges"] or {}).get(name):
            notes.append("likely {} to {}%".format(*map(percent_text, likely["percent"])))
            if likely["ml"]:
                notes.append("{} to {} ml".format(*map(ml_text, likely["ml"])))
        made.append(Tile(capital(name), f"{percent_text(values['percent'])}%", notes, name))
    for key, name in (("lung_ml", "Lung volume" + " (partial)" * report["partial"]), ("effusion_ml", "Effusion")):
        if report[key] is not None:
            sides = ", ".join(f"{side} {ml_text(lung[key])}" for side, lung in report["sides"].items())
            made.append(Tile(name, f"{ml_text(report[key])} ml", [sides], key.removesuffix("_ml")))
    if (lesions := report["lesions"]) and lesions["count"] and not report["within_false_alarms"]:
        notes = [f"the largest {ml_text(lesions['largest_ml'])} ml"]
        notes.append(f"{lesions['subpleural_percent']:.0f}% of the volume within {SUBPLEURAL_MM} mm of the pleura")
        made.append(Tile("Lesions", str(lesions["count"]), notes))
    return made


def main_tables(report: Report) -> list[Table]:
    """Where the disease is: by lobe or, failing that, by zone."""
    if not report["lobes"]:
        return _zone_tables(report)
    steps = listing(list(map(str, SCORE_FROM)))
    note = f"A lobe scores 1 to 5 from {steps}% (Pan et al., Radiology 2020)."
    if report["partial"]:
        note += " Partial lungs have no total score, and a lobe that is cut off has none."
    return _extent_tables("By lobe", report, list(_lobe_rows(report)), note)


def further_tables(report: Report) -> list[Table]:
    has_zones = any(side["zones"] for side in report["sides"].values())
    return _zone_tables(report) if report["lobes"] and has_zones else []


def density_table(report: Report) -> Table | None:
    if report["mean_hu"] is None:
        return None
    groups = [("Mean", ["HU"])] + [(capital(BAND_NAMES[band]), ["%"]) for band in BANDS]
    rows = []
    for row in _lobe_rows(report):
        shares = (row.region or {}).get("density_percent") or {}
        rows.append((row, [hu_text((row.region or {}).get("mean_hu")), *(percent_text(shares.get(b)) for b in BANDS)]))
    starts = listing([f"{BAND_NAMES[band]} from {hu_text(start)}" for band, start in list(BANDS.items())[1:]])
    return Table("Density", groups, rows, f"Lung is {starts} HU. Vessels and opacities are included.")


def _lobe_rows(report: Report) -> Iterator[Row]:
    yield Row("Both lungs", False, report, _score(report["severity_score"], 25))
    for side, lung in report["sides"].items():
        lobes = {name.split("_")[1]: lobe for name, lobe in (report["lobes"] or {}).items() if name.startswith(side)}
        yield Row(f"{capital(side)} lung", False, _found(lung), _score(side_score(report, side), 5 * len(lobes)))
        for level, lobe in lobes.items():
            yield Row(f"{capital(level)} lobe", True, _found(lobe), _score(lobe["score"], 5))


def _zone_tables(report: Report) -> list[Table]:
    rows = [
        Row(f"{capital(zone)} zone" if zone else name, bool(zone), _found(at)) for name, zone, at in regions(report)
    ]
    if any(row.is_part for row in rows):
        return _extent_tables("By zone", report, rows, "Zones are thirds of each lung's height, not lobes.")
    return _extent_tables("By side", report, rows, "")


def _extent_tables(title: str, report: Report, rows: list[Row], note: str) -> list[Table]:
    units = ["%"] if report["lung_ml"] is None else ["ml", "%"]
    names, tables = list(findings(report)), []
    for start in range(0, len(names), _MOST_FINDINGS):
        shown, has_score = names[start : start + _MOST_FINDINGS], bool(rows[0].score) and not start
        groups = [("Score", [""])] * has_score + [("Lung", ["ml"])] * ("ml" in units)
        groups += [(capital(name), units) for name in shown]
        body = [(row, [row.score] * has_score + _extent_cells(row, shown, units)) for row in rows]
        tables.append(Table(title + ", continued" * bool(start), groups, body, "" if start else note))
    return tables


def _extent_cells(row: Row, names: list[str], units: list[str]) -> list[str]:
    has_ml = "ml" in units
    if row.region is None:
        return [MISSING] * (has_ml + len(names) * len(units))
    cells = [ml_text(row.region["lung_ml"])] * has_ml
    for name in names:
        ml, share = (findings(row.region)[name][key] for key in ("ml", "percent"))
        is_scored = name == "infection" and "score" in row.region
        rounds_past_its_score = is_scored and lobe_score(round(share, 1)) != lobe_score(share)
        cells += [ml_text(ml)] * has_ml + [f"{share:.2f}" if rounds_past_its_score else percent_text(share)]
    return cells


def _found(region: Report) -> Report | None:
    return None if region["infection_percent"] is None else region


def _score(score: int | None, most: int) -> str:
    return MISSING if score is None else f"{score}/{most}"
