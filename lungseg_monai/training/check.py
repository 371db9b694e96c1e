"""Reads a whole data set before training, so that its faults come all at once, and not an hour in."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lungseg_monai.core.bar import Bar
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import LUNG_LABELS, UNKNOWN_CLASS
from lungseg_monai.datasets.layouts import Entry, read_layout
from lungseg_monai.evaluation.case import values_in
from lungseg_monai.inference.pipeline import FindLungsd
from lungseg_monai.scans.classes import read_classes
from lungseg_monai.scans.masks import IGNORED
from lungseg_monai.scans.read import read_scan
from lungseg_monai.transforms.load import LoadLabeld


def check_data_set(
    folder: Path, *, label: str, load_label: LoadLabeld, reading: Mapping[str, Any], find_lungs: FindLungsd | None
) -> set[int]:
    """The label values, other than 0 and ``IGNORED``, that the data set holds.

    Args:
        label: ``labels`` or ``lungs``, as ``load_datalist`` takes it.
        load_label: knows the classes, and the values that stand for them.
        reading: ``series``, ``window`` and ``rescale`` for cases that have none of their own.
        find_lungs: if given, each class must lie mostly in the lungs.

    Raises:
        InputError: with a line for each fault.
    """
    sections, faults = read_layout(folder, label)
    entries = [entry for name in ("training", "validation", "unlabelled") for entry in sections.get(name, [])]
    found: set[int] = set()
    drawn: Counter[int] = Counter()
    in_lungs: Counter[int] = Counter()
    for entry in Bar(entries, desc="Checking the data", unit="case", leave=False, disable=None):
        case = _read_case({**reading, **entry}, load_label, find_lungs, faults)
        if "label" not in case:
            continue
        values = values_in(case["label"]) - {IGNORED}
        if stray := sorted(values - {*load_label.labels, UNKNOWN_CLASS}):
            faults.append(f"{entry['label']}: holds the label values {stray}; name every class with --labels.")
        found |= values
        for value in values if find_lungs and "lungs" in case else ():
            lungs = case["lungs"][case["label"] == value]
            drawn[value] += lungs.size
            in_lungs[value] += int(np.count_nonzero(lungs))
    faults += [
        f"{name} ({value}): only {in_lungs[value] / drawn[value]:.0%} of it lies in the lungs, and this model marks "
        f"nothing outside them; leave it out of --labels, and add --set 'label_map={{\"{value}\": 0}}'."
        for value, name in load_label.labels.items()
        if in_lungs[value] < drawn[value] / 2
    ]
    if not found and not faults:
        faults.append("every label is empty; outline something in at least one.")
    if faults:
        raise InputError("\n  ".join([f"{folder}: nothing was trained. Mend these first:", *faults]))
    return found


def _read_case(entry: Entry, load_label: LoadLabeld, find_lungs: FindLungsd | None, faults: list[str]) -> Entry:
    """The entry with its ``scan``, and with ``label`` and ``lungs`` as arrays, as far as they can be read."""
    case = {key: value for key, value in entry.items() if key not in ("label", "lungs")}
    try:
        case["scan"] = read_scan(entry["image"], **{key: entry.get(key) for key in ("series", "window", "rescale")})
    except InputError as error:
        faults.append(str(error))
        return case
    try:
        if "label" in entry:
            case["label"] = load_label.read(entry | case)
    except InputError as error:
        faults.append(str(error))
    try:
        if "lungs" in entry:
            lungs = read_classes(entry["lungs"], case["scan"], LUNG_LABELS)
            if not lungs.any():
                raise InputError(f"{entry['lungs']}: the lung mask is empty; correct or remove it.")
            case["lungs"] = lungs
        elif find_lungs and "label" in case:
            case = find_lungs(case)
    except InputError as error:
        faults.append(str(error))
    return case
