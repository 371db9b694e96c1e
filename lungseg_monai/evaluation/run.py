"""Score every case of a data set."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from lungseg_monai.evaluation.case import Prediction, read_truth
from lungseg_monai.evaluation.sheet import ScoreSheet
from lungseg_monai.scans.masks import read_labels
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.scan import Scan
from lungseg_monai.training.layouts import Entry


def score_entries(
    entries: Sequence[Entry],
    predict: Callable[[Entry, Scan], Prediction],
    sheet: ScoreSheet,
    reading: Mapping[str, Any] | None = None,
) -> None:
    """
    Add each case to the sheet, one at a time. A file that cannot be used stops the run: a mean that left it out would
    mislead.

    Args:
        reading: arguments of ``read_scan``, for the entries that do not have their own.
    """
    for entry in tqdm(entries, unit="case", leave=False, disable=None):
        scan = _read(entry, reading or {})
        truth = read_truth(entry, scan, sheet.labels)
        sheet.add(predict(entry, scan), truth)


def _read(entry: Entry, reading: Mapping[str, Any]) -> Scan:
    """The entry's scan or, if it has none, a blank one on the label's grid."""
    if "image" in entry:
        own = {key: entry[key] for key in ("series", "window", "rescale") if entry.get(key)}
        return read_scan(entry["image"], **(own or reading))
    label, grid = read_labels(entry["label"])
    picture = len(label) == 1 and not grid.measured
    blank = np.broadcast_to(np.int16(0), label.shape)
    return Scan(name=entry["name"], kind="picture" if picture else "volume", hu=blank, grid=grid)
