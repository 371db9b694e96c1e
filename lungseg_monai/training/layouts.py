"""The layouts that a data set can have, each read into lists of entries by section."""

import csv
import json
import os
from pathlib import Path
from typing import Any

from lungseg_monai.errors import InputError
from lungseg_monai.training.pairing import by_name, case_name, unmatched

Entry = dict[str, Any]
Sections = dict[str, list[Entry]]
SECTIONS = ("training", "validation", "test", "unlabelled")
_SPLITS = {"train": "training", "val": "validation"} | {name: name for name in SECTIONS[:3]}
_PATHS = ("image", "label", "lungs")


def read_layout(path: Path, label: str) -> tuple[Sections, list[str]]:
    """
    The entries by section, and the faults found. Labelled entries that the data set itself puts in no section are
    under ``unassigned``.
    """
    faults: list[str] = []
    root, listing = (path.parent, path) if path.is_file() else (path, path / "dataset.json")
    content = _read_json(listing) if listing.is_file() else {}
    if any(isinstance(content.get(section), list) for section in SECTIONS):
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
    return _apply_table(root, sections, faults), faults


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error}). Correct it.") from error
    if not isinstance(content, dict):
        raise InputError(f'{path}: not a Decathlon datalist. Put the entries in an object, under "training".')
    return content


def _decathlon(root: Path, content: dict[str, Any], label: str, faults: list[str]) -> Sections:
    sections: Sections = {}
    for section in SECTIONS:
        items = content.get(section) or []
        if not isinstance(items, list):
            faults.append(f'"{section}" is not a list')
            continue
        for number, item in enumerate(items, 1):
            entry = dict(item) if isinstance(item, dict) else {"image": item}
            if label == "lungs" and "lungs" in entry:
                entry["label"] = entry["lungs"]
            if section == "test" and "label" not in entry:
                continue  # the Decathlon keeps its test labels secret
            needed = ["image"] if section == "unlabelled" else ["image", "label"]
            keys = [key for key in _PATHS if key in entry or key in needed]
            if lacking := [key for key in keys if not isinstance(entry.get(key), str)]:
                faults.append(f'entry {number} of "{section}" needs one path as "{lacking[0]}"')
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


def read_table(root: Path) -> dict[str, dict[str, str]]:
    """The rows of ``patients.csv``, or of the benchmark's ``index.csv``, by the case name in their first column."""
    path = next((root / name for name in ("patients.csv", "index.csv") if (root / name).is_file()), None)
    if path is None:
        return {}
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(path.read_text("utf-8-sig").splitlines())]
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path}: cannot be read ({error}). Save it as CSV in UTF-8.") from error
    header = [cell.lower() for cell in rows[0]] if rows else []
    if "patient" not in header[1:]:
        raise InputError(f'{path}: has no "patient" column. Use commas, and start with the line "name,patient".')
    return {case_name(Path(row[0])): dict(zip(header, row, strict=False)) for row in rows[1:] if any(row)}


def _apply_table(root: Path, sections: Sections, faults: list[str]) -> Sections:
    """Take each entry's patient, and its section if there is a ``split`` column, from the table."""
    table = read_table(root)
    if not table:
        return sections
    result: Sections = {}
    missing = []
    for section, entries in sections.items():
        for entry in entries:
            name = case_name(Path(entry["image"]))
            row = table.get(name) or table.get(name.removesuffix("_0000")) or {}
            if row.get("patient"):
                entry.setdefault("patient", row["patient"])
            elif section != "unlabelled" and "patient" not in entry:
                missing.append(name)
            split = row.get("split") if section == "training" else None
            target = section if split is None else _SPLITS.get(split.lower(), "unassigned")
            result.setdefault(target, []).append(entry)
    if missing:
        faults.append(f"the table of patients lacks {', '.join(missing)}")
    return result
