"""The cases to score."""

from collections import Counter
from pathlib import Path

from lungseg_monai.core.errors import InputError, exits_in_one_line
from lungseg_monai.core.grid import Box
from lungseg_monai.datasets.datalist import load_datalist
from lungseg_monai.datasets.layouts import Entry, ignore_map
from lungseg_monai.datasets.pairing import by_name, case_name
from lungseg_monai.datasets.patient_table import BOX, Row, read_table


@exits_in_one_line()
def list_entries(dataset_dir: str | Path | None, section: str = "all", label: str = "labels") -> list[Entry]:
    """
    As ``load_datalist``, with each entry's ``name``, its ``box`` if the table of patients gives one and, in the test
    section, whether its patient was ``seen`` in the others. ``lungs`` becomes ``true_lungs``, so that no model gets
    them. A folder of labels alone gives entries with no ``image``.
    """
    if dataset_dir is None:
        raise InputError("There is nothing to score. Give --dataset_dir a data set.")
    path = Path(dataset_dir)
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if path.is_file() or any((path / name).exists() for name in ("images", "imagesTr", "dataset.json")):
        entries = load_datalist(path, section, label=label)
    elif section == "all":
        entries = _labels_alone(path / label if (path / label).is_dir() else path, path)
    else:
        raise InputError(f"{path}: holds labels alone, so it has no {section} split. Leave out --split.")
    if not entries:
        raise InputError(f"{path}: has no labelled case in the split '{section}'. Choose another --split.")
    names = [case_name(Path(entry.get("image") or entry["label"])) for entry in entries]
    table = read_table(path if path.is_dir() else path.parent, names) or {}
    counts = Counter(names)
    seen = _seen_patients(path) if section == "test" else set()
    for entry, name in zip(entries, names, strict=True):
        entry["name"] = name if counts[name] == 1 else f"{Path(entry['image']).parent.name}-{name}"
        entry["seen"] = entry["patient"] in seen
        if (lungs := entry.pop("lungs", None)) and label != "lungs":
            entry["true_lungs"] = lungs
        if all(table.get(name, {}).get(key) for key in BOX):
            entry["box"] = _box(path, name, table[name])
    return entries


def _seen_patients(path: Path) -> set[str]:
    """The patients of a data set's training and validation cases."""
    sections = (load_datalist(path, section, validation_fraction=0) for section in ("training", "validation"))
    return {entry["patient"] for entries in sections for entry in entries}


def _labels_alone(folder: Path, root: Path) -> list[Entry]:
    faults: list[str] = []
    labels = by_name(folder, faults)
    if faults:
        raise InputError(f"{folder}: {'; '.join(faults)}.")
    table = read_table(root, labels) or {}
    ignoring = ignore_map(folder.absolute().parent / "dataset.json")  # as beside nnU-Net's labelsTr/
    return [
        {"label": str(path), "patient": table.get(name, {}).get("patient") or name, "label_map": ignoring}
        for name, path in labels.items()
    ]


def _box(path: Path, name: str, row: Row) -> Box:
    if not all(row[key].isdecimal() for key in BOX):
        raise InputError(f"{path}: the box of {name} is not in whole pixels. Correct its {', '.join(BOX)}.")
    top, left, height, width = (int(row[key]) for key in BOX)
    return slice(None), slice(top, top + height), slice(left, left + width)
