"""A report's figures in plain sentences: the summary at its top, and what a reader must know to trust it."""

from typing import Any

from lungseg_monai.reports.lesions import SUBPLEURAL_MM
from lungseg_monai.reports.wording import listing, lobe_name, ml_text, percent_text

FALSE_ALARM_PERCENT = 0.5
"""The model marks up to this much of lungs that are clear."""

_LEAST_EFFUSION_ML = 20
"""Less is given in the figures, but left out of the summary."""

_PERIPHERAL_PERCENT = 75
"""Half of a lung or more lies that near the pleura, so a lower share says little."""

_MOSTLY, _NEARLY_ALL = 2 / 3, 0.95
_MASKS = {"lungs": "the lungs", "lobes": "the lobes", "effusion": "the effusion", "infection": "the infection"}
_MAKERS = {"model": "A model outlined {}.", "file": "A person supplied {}.", "edit": "A person corrected {}."}


def impression(report: dict[str, Any]) -> str:
    """One or two sentences: how much, where and of what kind."""
    lungs = "the lung in view" if report["partial"] else "the lungs"
    share, effusion = report["infection_percent"], _effusion(report)
    volume = "" if report["infection_ml"] is None else f" ({ml_text(report['infection_ml'])} ml)"
    extent = f"{percent_text(share)}% of {lungs}{volume}".replace("<", "under ")
    if not share or report["within_false_alarms"]:
        first = f"What is marked, {extent}, is within the false alarms of clear lungs."
        return (first if share else f"No opacity is marked in {lungs}.") + (f" There is {effusion}." * bool(effusion))
    score = "" if report["severity_score"] is None else f", for a severity score of {report['severity_score']} of 25"
    second = ", ".join(filter(None, [_kind(report), _place(report)]))
    return f"Opacities fill {extent}{score}. They are {second}" + (f"; there is {effusion}." if effusion else ".")


def notes(report: dict[str, Any], thickness_mm: float) -> list[str]:
    sentences = [
        who_outlined(report["origins"]),
        "The infection mask covers opacities of any cause, a tumour or a collapsed lobe too.",
    ]
    if report["thick_slices"] and report["lobes"] and report["origins"].get("lobes") == "model":
        sentences.append(
            f"At {thickness_mm:.3g} mm, the slices are too thick to show the fissures, "
            "so the lobes and their scores are estimates."
        )
    return sentences


def who_outlined(origins: dict[str, str]) -> str:
    made = {origin: [words for name, words in _MASKS.items() if origins.get(name) == origin] for origin in _MAKERS}
    return " ".join(_MAKERS[origin].format(listing(masks)) for origin, masks in made.items() if masks)


def _kind(report: dict[str, Any]) -> str:
    shares = {name: found["percent"] for name, found in report["classes"].items() if found["percent"]}
    names = sorted(shares, key=shares.__getitem__, reverse=True)
    if names == ["infection"]:
        return ""
    if len(names) > 1 and shares[names[0]] >= _MOSTLY * sum(shares.values()):
        return f"mostly {names[0]}"
    return listing(names)


def _place(report: dict[str, Any]) -> str:
    """By volume where there is one. A slice without spacing has only each side's share of its own lung."""
    key = "infection_percent" if report["infection_ml"] is None else "infection_ml"
    amounts = {side: figures[key] or 0 for side, figures in report["sides"].items()}
    main = max(amounts, key=amounts.__getitem__)
    words = ["in both lungs"]
    if amounts[main] >= _NEARLY_ALL * sum(amounts.values()):
        words = [f"{'nearly all ' * all(amounts.values())}in the {main} lung"]
    parts = {lobe_name(name): figures for name, figures in (report["lobes"] or {}).items()} or {
        f"{side} {zone} zone": inside
        for side, figures in report["sides"].items()
        for zone, inside in (figures["zones"] or {}).items()
    }
    if report["partial"]:
        parts = {}  # The worst may be out of view, and a sliver at the edge may look it.
    if shares := {name: figures["infection_percent"] for name, figures in parts.items() if figures["lung_ml"]}:
        worst = max(shares, key=shares.__getitem__)
        words.append(f"worst in the {worst} ({percent_text(shares[worst])}% of it)")
    if ((report["lesions"] or {}).get("subpleural_percent") or 0) >= _PERIPHERAL_PERCENT:
        words.append(f"mainly within {SUBPLEURAL_MM} mm of the pleura")
    return listing(words)


def _effusion(report: dict[str, Any]) -> str:
    if (report["effusion_ml"] or 0) < _LEAST_EFFUSION_ML:
        return ""
    sides = [
        f"{ml_text(figures['effusion_ml'])} ml on the {side}"
        for side, figures in report["sides"].items()
        if (figures["effusion_ml"] or 0) >= _LEAST_EFFUSION_ML / 2
    ]
    return f"a pleural effusion of {listing(sides or [ml_text(report['effusion_ml']) + ' ml'])}"
