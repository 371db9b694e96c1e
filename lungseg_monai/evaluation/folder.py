"""Predictions that are already in files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import EFFUSION_LABELS, LOBE_LABELS, LUNG_LABELS
from lungseg_monai.core.scan import Scan
from lungseg_monai.datasets.layouts import Entry
from lungseg_monai.datasets.pairing import by_name
from lungseg_monai.evaluation.case import Prediction, check_values
from lungseg_monai.scans.classes import read_classes
from lungseg_monai.scans.masks import read_labels, read_mask
from lungseg_monai.scans.names import safe_name


class FolderOfPredictions:
    """
    Args:
        folder: a file for each case, named as its image; or the output of ``lungseg segment`` or
            ``lungseg few-shot``.
        entries: all of them must be there.
        labels: the classes' names by value.
        maps: whether the files are 8-bit probability maps, of the one class.
    """

    def __init__(self, folder: Path, entries: Sequence[Entry], labels: Mapping[int, str], maps: bool = False) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder}: is not a folder. Give the folder that holds the predictions.")
        self.labels, self.maps = labels, maps
        anatomy = {"lungs": LUNG_LABELS, "lobes": LOBE_LABELS, "effusion": EFFUSION_LABELS}
        stems = [name for name, own in anatomy.items() if labels == own] or ["infection", "mask"]
        self.paths: dict[str, Path] = {}
        self.lungs: dict[str, Path] = {}
        faults: list[str] = []
        found, missing = by_name(folder, faults), []
        for entry in entries:
            # `segment` makes names safe, and nnU-Net drops the channel number.
            names = entry["name"], safe_name(entry["name"]), entry["name"].removesuffix("_0000")
            path = next((found[name] for name in names if name in found), None)
            if path is not None and path.is_dir():
                inside = by_name(path, faults)
                path = next((inside[stem] for stem in stems if stem in inside), None)
                if "lungs" in inside and "lungs" not in stems:
                    self.lungs[entry["name"]] = inside["lungs"]
            if path is None:
                missing.append(entry["name"])
            else:
                self.paths[entry["name"]] = path
        if missing:
            faults.append(f"no prediction for {', '.join(missing)}")
        if faults:
            raise InputError(f"{folder}: {'; '.join(faults)}. Give one for each case, or choose the cases by --split.")

    def __call__(self, entry: Entry, scan: Scan) -> Prediction:
        path, lungs = self.paths[entry["name"]], self.lungs.get(entry["name"])
        values = _read(path, entry, scan, self.labels)
        if not self.maps:
            check_values(path, values, "If these are probability maps, give them by --maps.")
            return Prediction(mask=values, lungs=None if lungs is None else read_mask(lungs, scan))
        ((value, name),) = self.labels.items()
        return Prediction(mask=(values >= 128) * np.uint8(value), probabilities={name: values})


def _read(path: Path, entry: Entry, scan: Scan, labels: Mapping[int, str]) -> np.ndarray:
    """A picture may cover only the case's box, as the benchmark's published predictions do."""
    if "box" in entry and scan.kind == "picture":
        values, whole = read_labels(path)[0], np.zeros(scan.hu.shape, np.uint8)
        if values.shape == whole[entry["box"]].shape:
            whole[entry["box"]] = values
            return whole
    return read_classes(path, scan, labels)
