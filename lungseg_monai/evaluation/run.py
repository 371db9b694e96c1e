"""Score every case of a data set."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lungseg_monai.bundle.loaded import open_bundle
from lungseg_monai.bundle.locate import read_metadata
from lungseg_monai.core.bar import Bar
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import Scan
from lungseg_monai.datasets.layouts import Entry
from lungseg_monai.evaluation.case import Prediction, read_truth
from lungseg_monai.evaluation.sheet import ScoreSheet
from lungseg_monai.inference.checks import check_scan
from lungseg_monai.inference.segmenter import Segmenter
from lungseg_monai.scans.masks import read_labels
from lungseg_monai.scans.read import read_scan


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
    for entry in Bar(entries, unit="case", leave=False, disable=None):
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


class ModelPredictions:
    """An infection model gets the whole scan and finds the lungs itself: a data set's lung masks do not help it."""

    def __init__(self, root: Path, device: str | None = None) -> None:
        self.bundle = open_bundle(root, device)
        self.labels = self.bundle.labels
        anatomy = not {"infection", "mask"} & read_metadata(root)["gives"].keys()
        self.segmenter = None if anatomy else Segmenter(root, device=device, probabilities=True)

    def __call__(self, entry: Entry, scan: Scan) -> Prediction:
        try:
            if self.segmenter is None:
                case = self.bundle.run({"image": check_scan(scan)})
                return Prediction(mask=case["mask"]).as_read(case["scan"].grid)
            result = self.segmenter(scan)
        except InputError as error:  # leaving the case out would flatter the model
            note = f"The model refused {entry['name']}, which counts as an empty mask. {error}"
            return Prediction(mask=np.zeros(scan.hu.shape, np.uint8), note=note)
        found = Prediction(mask=result.infection, probabilities=result.findings.probabilities, lungs=result.lungs)
        return found.as_read(result.scan.grid)
