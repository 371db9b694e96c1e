"""Figures and names as a person reads them."""

import re
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from typing import Any

MISSING = "–"
BAND_NAMES = {
    "under_950": "under −950 HU",
    "well_aerated": "well aerated",
    "poorly_aerated": "poorly aerated",
    "not_aerated": "not aerated",
}
_ADVICE = re.compile(r";[^;.]* --[a-z][^;]*?\.(?= |$)")
_OPTION = re.compile(r"(^|\s)--[a-z]")


def ml_text(ml: float | None) -> str:
    if ml is None:
        return MISSING
    return "<1" if 0 < ml < 0.95 else f"{ml:.0f}"


def percent_text(percent: float | None) -> str:
    if percent is None:
        return MISSING
    return "<0.1" if 0 < percent < 0.095 else f"{percent:.1f}"


def hu_text(hu: float | None) -> str:
    return MISSING if hu is None else str(round(hu)).replace("-", "−")


def capital(name: str) -> str:
    return name[:1].upper() + name[1:]


def lobe_name(key: str) -> str:
    return key.replace("_", " ") + " lobe"


def listing(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def clinical_warnings(report: dict[str, Any]) -> list[str]:
    """The warnings without their advice on the command line, which is not for a report's reader."""
    kept = []
    for warning in report["warnings"]:
        first, *rest = re.split(r"(?<=\.) ", _ADVICE.sub(".", warning))
        if not _OPTION.match(first):
            kept.append(" ".join([first, *filterfalse(_OPTION.search, rest)]))
    return kept


def side_score(report: dict[str, Any], side: str) -> int | None:
    """The sum of one lung's lobes."""
    scores = [lobe["score"] for name, lobe in (report["lobes"] or {}).items() if name.startswith(side)]
    return sum(scores) if scores and None not in scores else None


def regions(report: dict[str, Any]) -> Iterator[tuple[str, str | None, dict[str, Any]]]:
    """The name, zone and figures of both lungs, then of each lung; each followed by its zones."""
    lungs = {"Both lungs": report} | {f"{capital(side)} lung": figures for side, figures in report["sides"].items()}
    for name, figures in lungs.items():
        yield name, None, figures
        for zone, inside in (figures["zones"] or {}).items():
            yield name, zone, inside


def findings(figures: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """A region's ``ml`` and ``percent`` of all infection, then of each class that is not just that again."""
    return {"infection": {"ml": figures["infection_ml"], "percent": figures["infection_percent"]}} | {
        name if name != "infection" else "infection (class)": values
        for name, values in figures["classes"].items()
        if list(figures["classes"]) != ["infection"]
    }
