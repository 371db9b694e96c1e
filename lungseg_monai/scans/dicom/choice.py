"""Which of a study's series to segment."""

import re
from collections.abc import Sequence

from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.dicom.header import text
from lungseg_monai.scans.dicom.series import Series, Study

RULE = "among the long CT series of the chest, axial first, then original, then the most slices"
_CHEST = re.compile(r"CHEST|THORA|TORAX|TORACE|THX|LUNG|PULM|POUMON|HRCT|\bCAP\b")
_ELSEWHERE = re.compile(r"ABD|PELV|HEAD|BRAIN|SKULL|NECK|SPINE|LIVER|KIDNEY|HEART|CARDI|CORONARY|EXTREM")


def choose_series(name: object, study: Study, wanted: str | None = None) -> Series:
    """The series whose label, number or UID is ``wanted``, or else the best by ``RULE``."""
    candidates = study.series
    if wanted is not None:
        key = wanted.strip().lower()
        key = str(int(key)) if key.isdecimal() else key
        candidates = [one for one in candidates if key in (one.label, one.uid, re.sub("[a-z]", "", one.label))]
        if not candidates and study.series:
            labels = ", ".join(one.label for one in study.series[:20])
            raise InputError(f"{name}: has no series {wanted!r}, only {labels}. `lungseg series` describes them.")
    if usable := [one for one in candidates if not one.unusable]:
        return _best(usable)
    if study.damaged:
        raise next(iter(study.damaged.values()))
    if not candidates:
        raise InputError(f"{name}: is not DICOM, whatever its name says. Copy or export it again.")
    reasons = "; ".join(f"series {one.label} is {one.unusable}" for one in candidates[:4])
    cure = "Export the chest CT's own slices." if wanted is None else "`lungseg series` lists the others."
    raise InputError(f"{name}: {reasons}{' ...' if len(candidates) > 4 else ''}. {cure}")


def rivals(chosen: Series, study: Study) -> list[Series]:
    """The other series that only their number put behind the chosen one."""
    usable = [one for one in study.series if not one.unusable and one is not chosen]
    return [one for one in usable if _rank(one) == _rank(chosen) and _elsewhere(one) == _elsewhere(chosen)]


def _best(usable: Sequence[Series]) -> Series:
    longest = max(one.length for one in usable)
    stacks = [one for one in usable if one.length >= 0.1 * longest]  # Not key images or bolus tracking.
    chest = [one for one in stacks if not _elsewhere(one)] or stacks
    longest = max(one.length for one in chest)
    return min((one for one in chest if one.length >= 0.6 * longest), key=_rank)


def _rank(series: Series) -> tuple[bool, bool, int]:
    return series.plane != "axial", "DERIVED" in series.image_type, -len(series.places)


def _elsewhere(series: Series) -> bool:
    """Whether it says that it shows another part of the body. The description knows best."""
    for words in (series.description.upper(), text(series.dataset, "BodyPartExamined").upper()):
        if _CHEST.search(words) or _ELSEWHERE.search(words):
            return not _CHEST.search(words)
    return False
