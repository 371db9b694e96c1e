"""Turns the public data into the data sets that the shipped bundles learn from.

    python -m lungseg_monai.training.public_data ../shared/data data

It writes ``protocol`` (the papers' labelled and unlabelled slices), ``protocol_clear``, which adds lungs without
COVID-19, ``lungs`` and ``infection``. ``protocol_all`` and ``infection_all`` also train on the MedSeg validation
patients. None lists a test slice, and no patient is in both the training and the validation part of one.
"""

import csv
import json
from collections import Counter
from pathlib import Path
from typing import Any

import fire
import nibabel
import numpy as np
from PIL import Image
from scipy import ndimage, signal

from lungseg_monai.core.result import UNKNOWN_CLASS

Case = dict[str, Any]

# Inf-Net's own validation slices share patients with its training slices, so these patients take their place.
MEDSEG_VALIDATION = {"19", "21", "27", "34", "42"}
CORONACASES_VALIDATION = {"coronacases_002", "coronacases_009"}
VOLUMES_VALIDATION = {"radiopaedia-1", "radiopaedia-5", "lctsc-3", "lctsc-4"}
CROPS_OF_VALIDATION_VOLUMES = {"radiopaedia_7_85703_0", "radiopaedia_27_86410_0"}
VALIDATION = MEDSEG_VALIDATION | CORONACASES_VALIDATION | VOLUMES_VALIDATION | CROPS_OF_VALIDATION_VOLUMES
_NO_CLASS = {"label_map": {"1": UNKNOWN_CLASS}}


def crop_window(path: Path) -> list[int]:
    """The HU of black and white in a coronacases crop, from its soft-tissue peak, which is at about +40 HU."""
    counts = ndimage.gaussian_filter1d(np.array(Image.open(path).convert("L").histogram(), dtype=float), 2)
    counts[:40] = counts[40]
    peaks, _ = signal.find_peaks(counts, height=0.45 * counts.max())
    return [-1024, round(-1024 + 1064 * 255 / peaks[-1])]


def split_sides(lungs: np.ndarray) -> np.ndarray:
    """1 and 2 for the lung at the start and at the end of the first axis; ``UNKNOWN_CLASS`` if they will not part."""
    core = lungs > 0
    for _ in range(10):
        parts, _ = ndimage.label(core)
        sizes = np.bincount(parts.ravel())[1:]
        large = np.flatnonzero(sizes > 0.15 * sizes.max(initial=0)) + 1
        if len(large) == 2:
            right, left = sorted(large, key=lambda part: np.nonzero(parts == part)[0].mean())
            seeds = (parts == right) + 2 * (parts == left)
            nearest = ndimage.distance_transform_edt(seeds == 0, return_distances=False, return_indices=True)
            return (seeds[tuple(nearest)] * (lungs > 0)).astype(np.uint8)
        core = ndimage.binary_erosion(core)
    return ((lungs > 0) * UNKNOWN_CLASS).astype(np.uint8)


def _medseg(root: Path, *splits: str) -> list[Case]:
    with (root / "index.csv").open(encoding="utf-8") as stream:
        rows = [row for row in csv.DictReader(stream) if row["split"] in splits]
    folders = {"image": "images", "label": "labels", "lungs": "lungs"}
    return [
        {key: root / folder / f"{row['slice']}.png" for key, folder in folders.items()} | {"patient": row["patient"]}
        for row in rows
    ]


def _crops(root: Path) -> list[Case]:
    return [
        {"image": path, "patient": path.stem.rpartition("-")[0], "cropped": True}
        | ({"window": crop_window(path)} if path.name.startswith("coronacases") else {})
        for path in sorted(root.glob("*.jpg"))
    ]


def _labelled_crops(crops: list[Case], root: Path, derived: Path) -> list[Case]:
    cases = []
    for crop in crops:
        name = f"{crop['image'].stem}.png"
        if (root / "lungs" / name).exists():
            Image.fromarray(split_sides(np.asarray(Image.open(root / "lungs" / name)).T).T).save(derived / name)
            cases.append(crop | {"label": root / "infection" / name, "lungs": derived / name} | _NO_CLASS)
    return cases


def _volume(folder: Path, derived: Path) -> Case:
    """The radiotherapy scans have no infection label, and get an empty one."""
    source: Any = nibabel.load(folder / "lungs.nii.gz")
    sides = split_sides(np.asarray(source.dataobj))
    case: Case = {"image": folder / "image.nii.gz", "patient": folder.name, "lungs": derived / f"{folder.name}.nii.gz"}
    nibabel.Nifti1Image(sides, source.affine).to_filename(case["lungs"])
    if (folder / "infection.nii.gz").exists():
        return case | {"label": folder / "infection.nii.gz"} | _NO_CLASS
    nibabel.Nifti1Image(sides * 0, source.affine).to_filename(derived / f"{folder.name}-clear.nii.gz")
    return case | {"label": derived / f"{folder.name}-clear.nii.gz"}


def _mix(*groups: tuple[list[Case], float], held_out: set[str] = VALIDATION) -> dict[str, list[Case]]:
    """Each group's training cases share its weight. Validation takes every eighth crop: neighbours are alike."""
    sections: dict[str, list[Case]] = {"training": [], "validation": []}
    for cases, weight in groups:
        training = [case for case in cases if case["patient"] not in held_out]
        sections["training"] += [case | {"weight": weight / len(training)} for case in training]
        sections["validation"] += [case for case in cases if case["patient"] in held_out][
            :: 8 if "cropped" in cases[0] else 1
        ]
    return sections


def _as_lungs(cases: list[Case]) -> list[Case]:
    return [
        {key: value for key, value in case.items() if key not in ("lungs", "label_map")} | {"label": case["lungs"]}
        for case in cases
    ]


def by_patient(cases: list[Case], weight: float = 1) -> list[Case]:
    """Shares out a weight so that each patient is equally likely, however many cases it has."""
    counts = Counter(case["patient"] for case in cases)
    return [case | {"weight": weight / len(counts) / counts[case["patient"]]} for case in cases]


def write_listing(folder: Path, sections: dict[str, list[Case]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "dataset.json").write_text(json.dumps(sections, default=str, indent=1), encoding="utf-8")


def write_data_sets(source: str, output: str) -> None:
    root, data = Path(source).resolve(), Path(output).resolve()
    (derived := data / "derived").mkdir(parents=True, exist_ok=True)
    medseg, crops = _medseg(root / "medseg", "train", "val"), _crops(root / "unlabelled")
    coronacases = _labelled_crops(crops, root / "coronacases", derived)
    covid, clear = (
        [_volume(at, derived) for at in sorted(root.glob(f"volumes/{kind}-*"))] for kind in ("radio*", "lctsc")
    )
    for name, groups in (("protocol", [(medseg, 1.0)]), ("protocol_clear", [(medseg, 0.75), (clear, 0.25)])):
        write_listing(data / name, _mix(*groups) | {"unlabelled": by_patient(crops)})
    not_medseg = VALIDATION - MEDSEG_VALIDATION
    listing = _mix((medseg, 0.82), (clear, 0.18), held_out=not_medseg) | {"unlabelled": by_patient(crops)}
    listing["validation"] += _mix((coronacases, 1), (covid, 1))["validation"]
    write_listing(data / "protocol_all", listing)

    unlabelled = by_patient([crop for crop in crops if crop["patient"] not in VALIDATION and "window" not in crop])
    shares = (medseg + _medseg(root / "medseg", ""), 0.5), (coronacases, 0.29), (covid, 0.08), (clear, 0.13)
    for name, held_out in (("infection", VALIDATION), ("infection_all", not_medseg)):
        write_listing(data / name, _mix(*shares, held_out=held_out) | {"unlabelled": unlabelled})

    shares = (medseg, 0.3), (coronacases, 0.2), (covid, 0.13), (clear, 0.37)
    write_listing(data / "lungs", _mix(*((_as_lungs(cases), share) for cases, share in shares)))


if __name__ == "__main__":
    fire.Fire(write_data_sets)
