"""Reads a whole data set before training, so that its faults come all at once, and not an hour in."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lungseg_monai.errors import InputError
from lungseg_monai.evaluation.case import values_in
from lungseg_monai.evaluation.segments import read_classes
from lungseg_monai.inference.result import LUNG_LABELS, UNKNOWN_CLASS
from lungseg_monai.scans.read import read_scan
from lungseg_monai.training.layouts import Entry, read_layout


def check_data_set(
    folder: Path, *, label: str, labels: Mapping[int, str], mapped: Collection[int], reading: Mapping[str, Any]
) -> set[int]:
    """The label values, other than 0, that the data set holds.

    Args:
        label: ``labels`` or ``lungs``, as ``load_datalist`` takes it.
        labels: the classes by value.
        mapped: the other values that a label may hold, beside 0 and ``UNKNOWN_CLASS``.
        reading: ``series``, ``window`` and ``rescale`` for cases that have none of their own.

    Raises:
        InputError: with a line for each fault.
    """
    sections, faults = read_layout(folder, label)
    entries = [entry for name in ("training", "validation", "unlabelled") for entry in sections.get(name, [])]
    found: set[int] = set()
    for entry in tqdm(entries, desc="Checking the data", unit="case", leave=False, disable=None):
        values = _check_case({**reading, **entry}, labels, faults)
        if stray := sorted(values - {*labels, *mapped, UNKNOWN_CLASS}):
            faults.append(f"{entry['label']}: holds the label values {stray}; name every class with --labels.")
        found |= values
    if not found and not faults:
        faults.append("every label is empty; outline something in at least one.")
    if faults:
        raise InputError("\n  ".join([f"{folder}: nothing was trained. Mend these first:", *faults]))
    return found


def _check_case(entry: Entry, labels: Mapping[int, str], faults: list[str]) -> set[int]:
    try:
        scan = read_scan(entry["image"], **{key: entry.get(key) for key in ("series", "window", "rescale")})
    except InputError as error:
        faults.append(str(error))
        return set()
    values: set[int] = set()
    for key in sorted(entry.keys() & {"label", "lungs"}):
        try:
            mask = read_classes(entry[key], scan, labels if key == "label" else LUNG_LABELS)
        except InputError as error:
            faults.append(str(error))
            continue
        if key == "label":
            values = {entry.get("label_map", {}).get(str(value), value) for value in values_in(mask)}
        elif not mask.any():
            faults.append(f"{entry[key]}: the lung mask is empty; correct or remove it.")
    return values - {0}
