"""Masks that the user has changed in a case's folder."""

import json
import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from isal import isal_zlib

from lungseg_monai.cohort.receipt import RECEIPT, REPORT, Receipt
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import checksum
from lungseg_monai.core.result import LUNG_LABELS
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.masks import read_labels, read_mask
from lungseg_monai.scans.source import Source

# Our own name for a mask, and those that viewers offer when it is saved in their format.
_MASK = re.compile(r"(lungs|lobes|effusion|infection|mask)(\.nii(\.gz)?)?(\.seg)?\.(nii\.gz|nii|nrrd|mha|png)")


def voxel_digest(voxels: np.ndarray) -> str:
    """Tells an upright array from a changed one, in a small part of the time that SHA-256 would take."""
    return f"{'x'.join(map(str, voxels.shape))}:{isal_zlib.crc32(np.ascontiguousarray(voxels).data):08x}"


def changed_masks(folder: Path, receipt: Receipt) -> dict[str, list[Path]]:
    """By map, the files that are neither ours nor known to hold just what ours does."""
    ours = {*receipt.masks, *(match[1] for match in map(_MASK.fullmatch, receipt.files) if match)}
    found: dict[str, list[Path]] = defaultdict(list)
    for path in sorted(folder.iterdir()):
        match = _MASK.fullmatch(path.name)
        if match and match[1] in ours and path.is_file() and not receipt.wrote(path):
            found[match[1]] += [path] * (path.name not in receipt.copies or receipt.copies[path.name] != checksum(path))
    return {name: paths for name, paths in found.items() if paths}


def without_copies(folder: Path, receipt: Receipt) -> Receipt:
    """The receipt, with each mask accepted that was saved again with the same voxels."""
    files, copies = dict(receipt.files), dict(receipt.copies)
    for name, paths in changed_masks(folder, receipt).items():
        for path in paths:
            sha256 = checksum(path)
            if sha256 != receipt.edits.get(path.name) and _is_copy(path, name, receipt):
                (files if path.name in _our_names(name) else copies)[path.name] = sha256
    return replace(receipt, files=files, copies=copies)


def _our_names(name: str) -> tuple[str, ...]:
    return f"{name}.nii.gz", f"{name}.png"


def _is_copy(path: Path, name: str, receipt: Receipt) -> bool:
    """A viewer's own file may be cropped, so it is read on the grid of ours."""
    for own in map(path.with_name, _our_names(name)):
        with suppress(InputError):  # The run will say what is wrong with it.
            voxels, grid = read_labels(own)
            if voxel_digest(voxels) == receipt.masks[name]["voxels"]:
                ours = Scan(name=own.name, kind="volume", hu=voxels, grid=grid)
                return own == path or np.array_equal(read_mask(path, ours), voxels)
    return False


def upgraded(folder: Path, receipt: Receipt, case: Receipt, source: Source) -> Receipt:
    """A receipt of format 1 says nothing of its masks and scan, so its report and the files' times must."""
    if not receipt.wrote(folder / REPORT):
        return receipt
    report, masks = json.loads((folder / REPORT).read_bytes()), {}
    labels = report.get("labels") or {figures["value"]: name for name, figures in report["classes"].items()}
    for match in filter(None, map(_MASK.fullmatch, receipt.files)):
        name, path = match[1], folder / match[0]
        masks[name] = {
            "voxels": voxel_digest(read_labels(path)[0]) if receipt.wrote(path) else "",
            "labels": LUNG_LABELS if name == "lungs" else labels,
            "model": report["models"].get("few_shot" if name == "mask" else name),
            "others": None if report.get("consolidation_ml", 0) != 0 else [],
        }
    written = (folder / RECEIPT).stat().st_mtime_ns
    same = all(os.path.exists(file.path) and file.path.stat().st_mtime_ns <= written for file in source.files)
    return replace(receipt, masks=masks, source=case.source if same else "", format_version=case.format_version)
