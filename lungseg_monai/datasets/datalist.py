"""A data set's folder as a MONAI datalist, split by patient. Training and evaluation both start here."""

import hashlib
import os
import random
from collections import Counter
from pathlib import Path
from statistics import median

import pydicom
from pydicom.misc import is_dicom

from lungseg_monai.core.errors import InputError, exits_in_one_line
from lungseg_monai.datasets.layouts import SECTIONS, Entry, Sections, read_layout
from lungseg_monai.datasets.pairing import case_name


@exits_in_one_line()
def load_datalist(
    dataset_dir: str | Path,
    section: str,
    *,
    label: str = "labels",
    validation_fraction: float = 0.2,
    seed: int = 0,
    folds: int | None = None,
    fold: int | None = None,
) -> list[Entry]:
    """
    List one section of a data set. Entries hold ``image``, ``label`` (unless unlabelled), ``patient`` and, where there
    is a mask, ``lungs``; paths are absolute strings. Other keys of a Decathlon datalist pass through.

    Args:
        dataset_dir: a folder with ``images/`` and ``labels/``, with nnU-Net's ``imagesTr/`` and ``labelsTr/``, or with
            a Decathlon ``dataset.json``; or such a JSON file itself.
        section: ``training``, ``validation``, ``test``, ``unlabelled``, or ``all`` for every labelled entry.
        label: ``lungs`` makes the lung masks the labels.
        validation_fraction: the share of patients held out, at least one, unless the data set names its own
            validation section. Their unlabelled scans are held out with them.
        seed: decides which patients those are.
        folds: deals the patients of the training and the validation section into this many folds. It takes the place
            of ``validation_fraction`` and of the data set's own validation section. Test cases stay out.
        fold: the one of them, counted from 1, that is the validation section.

    Raises:
        InputError: with every unmatched or missing file.
    """
    if section not in (*SECTIONS, "all"):
        raise InputError(f"{section}: no such section. Choose from {', '.join(SECTIONS)} and all.")
    if label not in ("labels", "lungs"):
        raise InputError(f"{label}: no such kind of label. Choose labels or lungs.")
    if not 0 <= validation_fraction < 1:
        raise InputError(f"validation_fraction {validation_fraction}: out of range. Give at least 0 and less than 1.")
    if (folds, fold) != (None, None) and not (
        isinstance(folds, int) and isinstance(fold, int) and folds > 1 and 1 <= fold <= folds
    ):
        raise InputError(f"fold {fold} of {folds}: no such fold. Give `folds` of 2 or more, and `fold` from 1 to that.")
    root = Path(os.path.abspath(dataset_dir))
    sections, faults = read_layout(root, label)
    if faults:
        raise InputError(f"{root}: {'; '.join(faults)}. Add, rename or remove these.")
    labelled = [entry for name, entries in sections.items() if name != "unlabelled" for entry in entries]
    if not labelled:
        raise InputError(f"{root}: holds no labelled scan. Add images, and labels of the same names.")

    if section == "all":
        return _with_patients(labelled)
    entries = _with_patients(sections.get(section, []))
    if folds and fold and section != "test":
        pool = _pooled(sections)
        held_out = _deal(root, pool, folds, seed)[fold - 1]
        entries = entries if section == "unlabelled" else pool
        return [entry for entry in entries if (entry["patient"] in held_out) == (section == "validation")]
    if section == "test" or "validation" in sections or not validation_fraction:
        return entries
    pool = _with_patients(sections.get("training", []))
    held_out = _hold_out(root, {entry["patient"] for entry in pool}, validation_fraction, seed)
    if section == "validation":
        return [entry for entry in pool if entry["patient"] in held_out]
    return [entry for entry in entries if entry["patient"] not in held_out]


def _hold_out(root: Path, patients: set[str], fraction: float, seed: int) -> set[str]:
    if len(patients) < 2:
        raise InputError(
            f"{root}: has fewer than two patients to train on, so none can be held out for validation. "
            "Add another patient's scan, or tell the patients apart in patients.csv."
        )
    count = min(max(round(fraction * len(patients)), 1), len(patients) - 1)
    return set(random.Random(seed).sample(sorted(patients), count))


def _pooled(sections: Sections) -> list[Entry]:
    """The training and the validation cases. If only the former have a ``weight``, the latter get their median."""
    training, validation = (_with_patients(sections.get(name, [])) for name in ("training", "validation"))
    if any("weight" in entry for entry in training):
        usual = median(entry.get("weight", 1.0) for entry in training)
        validation = [{"weight": usual} | entry for entry in validation]
    return training + validation


def _deal(root: Path, pool: list[Entry], folds: int, seed: int) -> list[set[str]]:
    """Each fold's patients. Those with the most cases go first, each to the fold that has the fewest cases so far."""
    cases = Counter(entry["patient"] for entry in pool)
    if len(cases) < folds:
        raise InputError(f"{root}: has too few patients ({len(cases)}) for {folds} folds. Give fewer folds.")
    shuffled = random.Random(seed).sample(sorted(cases), len(cases))
    dealt: list[set[str]] = [set() for _ in range(folds)]
    for patient in sorted(shuffled, key=lambda patient: -cases[patient]):
        min(dealt, key=lambda patients: sum(cases[at] for at in patients)).add(patient)
    return dealt


def _with_patients(entries: list[Entry]) -> list[Entry]:
    for entry in entries:
        image = Path(entry["image"])
        entry["patient"] = str(entry["patient"]) if "patient" in entry else _dicom_patient(image) or case_name(image)
    return entries


def _dicom_patient(image: Path) -> str | None:
    """A digest of the first PatientID in a DICOM file or folder, so that the ID itself reaches no table or log."""
    for path in sorted(image.rglob("*")) if image.is_dir() else [image]:
        if path.is_file() and is_dicom(path):
            try:
                patient = pydicom.dcmread(path, specific_tags=["PatientID"], stop_before_pixels=True).get("PatientID")
            except Exception:  # reading the scan reports the damaged file
                continue
            if patient:
                return "dicom-" + hashlib.sha256(str(patient).encode()).hexdigest()[:10]
    return None
