"""The layouts that a data set can have, each read into lists of entries by section."""

import filecmp
import json
import os
from itertools import combinations
from pathlib import Path
from typing import Any

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.text import read_text
from lungseg_monai.datasets.pairing import by_name, case_name, unmatched
from lungseg_monai.datasets.patient_table import read_table, section_named
from lungseg_monai.scans.masks import IGNORED

Entry = dict[str, Any]
Sections = dict[str, list[Entry]]
SECTIONS = ("training", "validation", "test", "unlabelled")
_PATHS = ("image", "label", "lungs")


def read_layout(path: Path, label: str) -> tuple[Sections, list[str]]:
    """
    The entries by section, and the faults found. Labelled entries that the data set itself puts in no section are
    under ``unassigned``.
    """
    faults: list[str] = []
    root, listing = (path.parent, path) if path.is_file() else (path, path / "dataset.json")
    content = _read_json(listing) if listing.is_file() else {}
    if any(section_named(key) and isinstance(items, list) for key, items in content.items()):
        sections = _decathlon(root, content, label, faults)
    elif path.is_file():
        raise InputError(f'{path}: has no "training" or "test" list. Give a Decathlon datalist or a data set folder.')
    elif (root / "imagesTr").is_dir():
        sections = {"training": _folders(root, "Tr", label, faults), "unlabelled": _unlabelled(root, faults)}
        if (root / "labelsTs").is_dir():
            sections["test"] = _folders(root, "Ts", label, faults)
    elif (root / "images").is_dir():
        sections = {"training": _folders(root, "", label, faults), "unlabelled": _unlabelled(root, faults)}
    else:
        raise InputError(
            f"{path}: not a data set. Give a folder with images/ and {label}/, with imagesTr/ and labelsTr/, "
            "or with a Decathlon dataset.json."
        )
    if ignoring := ignore_map(listing):
        for entry in (entry for entries in sections.values() for entry in entries):
            if entry.get("label") != entry.get("lungs"):
                entry["label_map"] = ignoring | entry.get("label_map", {})
    sections = _apply_table(root, sections, faults)
    faults += _listed_twice(sections)
    # The Decathlon keeps its test labels secret.
    sections["test"] = [entry for entry in sections.get("test", []) if "label" in entry]
    return sections, faults


def ignore_map(listing: Path) -> dict[str, int]:
    """The ``label_map`` for the value that a ``dataset.json`` calls ``ignore``, as nnU-Net's does, if any."""
    labels = _read_json(listing).get("labels") if listing.is_file() else None
    for pair in labels.items() if isinstance(labels, dict) else ():
        for name, value in (pair, pair[::-1]):  # nnU-Net lists values by name, and the Decathlon names by value
            if str(name).casefold() == "ignore":
                if not (str(value).removesuffix(".0").isdecimal() and 0 < float(value) < 256):
                    raise InputError(f"{listing}: the ignore label is {value!r}. Give it one value from 1 to 255.")
                return {str(int(float(value))): IGNORED}
    return {}


def _read_json(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        content = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error}). Correct it.") from error
    if not isinstance(content, dict):
        raise InputError(f'{path}: not a Decathlon datalist. Put the entries in an object, under "training".')
    return content


def _decathlon(root: Path, content: dict[str, Any], label: str, faults: list[str]) -> Sections:
    sections: Sections = {}
    for name, items in content.items():
        section = section_named(name)
        if section is None:
            if isinstance(items, list) and any(isinstance(item, dict) and "image" in item for item in items):
                faults.append(f'the list "{name}" is none of {", ".join(SECTIONS)}')
            continue
        if items and not isinstance(items, list):
            faults.append(f'"{name}" is not a list')
            continue
        for number, item in enumerate(items or [], 1):
            entry = dict(item) if isinstance(item, dict) else {"image": item}
            if label == "lungs" and "lungs" in entry:
                entry["label"] = entry["lungs"]
            if section == "test" and "label" not in entry:
                if isinstance(entry.get("image"), str):
                    sections.setdefault(section, []).append(entry | {"image": os.path.abspath(root / entry["image"])})
                continue
            needed = ["image"] if section == "unlabelled" else ["image", "label"]
            keys = [key for key in _PATHS if key in entry or key in needed]
            if lacking := [key for key in keys if not isinstance(entry.get(key), str)]:
                faults.append(f'entry {number} of "{name}" needs one path as "{lacking[0]}"')
                continue
            faults += [f"{entry[key]} does not exist" for key in keys if not (root / entry[key]).exists()]
            entry |= {key: os.path.abspath(root / entry[key]) for key in keys}
            sections.setdefault(section, []).append(entry)
    return sections


def _folders(root: Path, part: str, label: str, faults: list[str]) -> list[Entry]:
    images = by_name(root / f"images{part}", faults, channels=bool(part))
    lungs = by_name(root / f"lungs{part}", faults)
    folder = f"lungs{part}" if label == "lungs" and lungs else f"labels{part}"
    if label == "lungs" and not lungs and not part:
        raise InputError(f"{root}: has no lung masks. Put them in lungs/, under the images' names.")
    labels = lungs if folder.startswith("lungs") else by_name(root / folder, faults)
    faults += unmatched(images, labels, f"nothing of the same name in {folder}/")
    for masks in [labels] if labels is lungs else [labels, lungs]:
        faults += unmatched(masks, images, f"nothing of the same name in images{part}/")
    return [
        {"image": str(image), "label": str(labels[name])} | ({"lungs": str(lungs[name])} if name in lungs else {})
        for name, image in images.items()
        if name in labels
    ]


def _unlabelled(root: Path, faults: list[str]) -> list[Entry]:
    return [{"image": str(path)} for path in by_name(root / "unlabelled", faults).values()]


def _apply_table(root: Path, sections: Sections, faults: list[str]) -> Sections:
    """Take each entry's patient, and its section if there is a ``split`` column, from the table."""
    table = read_table(root, [case_name(Path(entry["image"])) for entries in sections.values() for entry in entries])
    if table is None:
        return sections
    result: Sections = {}
    missing = []
    for section, entries in sections.items():
        for entry in entries:
            name = case_name(Path(entry["image"]))
            row = table.get(name, {})
            if row.get("patient"):
                entry.setdefault("patient", row["patient"])
            elif "label" in entry and "patient" not in entry:
                missing.append(name)
            split, target = row.get("split"), section
            if section == "training" and split is not None:
                target = split or "unassigned"
                if split == "unlabelled":
                    del entry["label"]
            elif section == "unlabelled" and split in ("validation", "test"):
                continue  # held out, and with no label to be scored against
            elif section != "unlabelled" and split and split != section:
                faults.append(f"{name} is a {section} case, but the table of patients says {split}")
            result.setdefault(target, []).append(entry)
    if missing:
        faults.append(f"the table of patients lacks {', '.join(missing)}")
    return result


def _listed_twice(sections: Sections) -> list[str]:
    """A fault for each scan that is both learnt from and held out, be it as one file or as a copy of the same name."""
    namesakes: dict[tuple[str, str], list[tuple[str, Path]]] = {}
    for section in SECTIONS:
        for entry in sections.get(section, []):
            image = Path(entry["image"]).resolve()
            namesakes.setdefault((image.name, str(entry.get("series"))), []).append((section, image))
    return [
        f"{one.name} is listed as both {first} and {second}"
        for places in namesakes.values()
        for (first, one), (second, other) in combinations(places, 2)
        if first != second
        and (second != "unlabelled" or first == "test")
        and (one == other or (one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)))
    ]
