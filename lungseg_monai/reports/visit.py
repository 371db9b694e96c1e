"""Whose study a result is, and of which day, so that one patient's results can be set in order."""

import hashlib
import re
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import pydicom
from pydicom.errors import InvalidDicomError

from lungseg_monai.scans.dicom.header import text

_TAGS = ["PatientID", "StudyDate"]
_NOBODY = re.compile(r"(anon(ymous|ymi[sz]ed)?|unknown|none|null|removed|n/?a)?[\W_0]*", re.IGNORECASE)


def visit_of(dataset: pydicom.Dataset) -> dict[str, Any]:
    """A digest of the ``patient``'s ID, and the study's ``day`` as a number. None if missing, or a placeholder."""
    number, studied = (text(dataset, tag) for tag in _TAGS)
    day = None
    with suppress(ValueError):
        day = date.fromisoformat(studied).toordinal()
    return {"patient": None if _NOBODY.fullmatch(number) else hashlib.sha256(number.encode()).hexdigest(), "day": day}


def stored_visit(folder: Path) -> dict[str, Any]:
    """The same from a case's ``sr.dcm``, if it has one."""
    with suppress(OSError, InvalidDicomError, ValueError):
        return visit_of(pydicom.dcmread(folder / "sr.dcm", specific_tags=_TAGS))
    return {"patient": None, "day": None}
