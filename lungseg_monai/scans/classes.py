"""A DICOM SEG numbers its segments from 1, whatever they show, so classes are found by their names."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import INFECTION_LABELS, LOBE_LABELS, LUNG_LABELS, UNKNOWN_CLASS
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.masks import read_mask, read_segment_names

_INFECTION = {name: value for value, name in INFECTION_LABELS.items()} | {"infection": UNKNOWN_CLASS}
_LUNGS = {name: value for value, name in LUNG_LABELS.items()} | dict.fromkeys(["lung", "lungs"], UNKNOWN_CLASS)


def read_classes(path: str | Path, scan: Scan, labels: Mapping[int, str]) -> np.ndarray:
    """As ``read_mask``, but a SEG's segments take the values of ``labels``. With no known name, they keep their own."""
    wanted = {name: value for value, name in labels.items()}
    family = next((family for family in (_INFECTION, _LUNGS) if wanted.keys() <= family.keys()), {})
    others = dict.fromkeys([*_INFECTION, *_LUNGS, *LOBE_LABELS.values(), "effusion"], 0)
    known = {_plain(name): value for name, value in (others | family | wanted).items()}
    names = read_segment_names(path)
    values = {number: known[_plain(name)] for number, name in names.items() if _plain(name) in known}
    if not values:
        return read_mask(path, scan)
    if strange := [repr(name) for number, name in names.items() if number not in values]:
        raise InputError(
            f"{path}: cannot tell the class of the segments {', '.join(strange)}. Name them as the classes "
            f"({', '.join(wanted)}), or export the mask as NIfTI."
        )
    segments = [number for number, value in values.items() if value and number < 256]
    table = np.zeros(256, np.uint8)
    table[segments] = [values[number] for number in segments]
    return table[read_mask(path, scan, segments=segments)]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+|opacit(y|ies)|pleural", "", name.casefold())
