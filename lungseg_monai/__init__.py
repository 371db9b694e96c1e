"""Lungs and COVID-19 infection from chest CT."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use: torch and MONAI take seconds, and `lungseg --help` needs neither.
_CALLS = {
    "segment": "lungseg_monai.cohort.calls",
    "segment_image": "lungseg_monai.cohort.calls",
    "few_shot": "lungseg_monai.cohort.calls",
    "InputError": "lungseg_monai.core.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _CALLS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_CALLS[name]), name)
