"""Turns the public whole scans into the data sets that the `chest` and `lobes` bundles learn from.

    python -m lungseg_monai.training.public_chests chest ../shared/data data
    python -m lungseg_monai.training.public_chests lobes ../shared/data data

The second command needs the first, and also writes the data set of `pose`.

Most of these scans have no lung mask, so the `lungs` bundle labels them, and their masks are model-labelled.
"""

import json
from concurrent.futures import ProcessPoolExecutor
from itertools import count, repeat
from pathlib import Path
from typing import Any

import fire
import nibabel
import numpy as np
from scipy import ndimage

from lungseg_monai.bundle.loaded import open_bundle
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.masks import IGNORED, read_mask
from lungseg_monai.scans.read import read_scan
from lungseg_monai.training.lung_phantoms import lung_phantom
from lungseg_monai.training.public_data import Case, by_patient, split_sides, write_listing

VALIDATION = {"lidc-9", "lidc-940", "lctsc-3", "radiopaedia-1", "coronacases-9", "plethora-1"}
_WEIGHTS = {"plethora": 2.5, "radiopaedia": 0.6}  # effusion is rare, and these densities are only estimated
_EFFUSION = 3
_AERATED_HU = -500
_SIDE_OF_LOBE = np.array([0, 1, 1, 1, 2, 2], np.uint8)
_SHAPE_MM = 2.5
_SHAPES_FOR_POSE = 0.4  # against the real scans, which are too few to show how right and left differ


def _save(path: Path, stored: np.ndarray, affine: np.ndarray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(stored, affine).to_filename(path)
    return path


def _smoothed(mask: np.ndarray, scan: Scan, mm: float) -> np.ndarray:
    sigma = [mm / scan.grid.widths(axis).mean() for axis in range(3)]
    return ndimage.gaussian_filter(mask.astype(np.float32), sigma, truncate=2.5)


def _mended(lung: np.ndarray, others: np.ndarray, scan: Scan) -> np.ndarray:
    """A lung that was outlined slice by slice, without its combs and holes, and with the air that it cut off."""
    air, column = scan.hu < _AERATED_HU, np.ones((3, 1, 1), bool)
    lung = (lung & air) | ndimage.binary_opening(lung, column)
    lung = ndimage.binary_dilation(lung, column, iterations=3, mask=air & ~others)
    lung = ndimage.binary_dilation(lung, mask=air & ~others)
    return _main_body(ndimage.binary_fill_holes(lung | (_smoothed(lung, scan, 2.5) > 0.55)))


def _main_body(lung: np.ndarray) -> np.ndarray:
    """Without the patches of bowel or fat that hang on it by a thread."""
    thick = ndimage.binary_erosion(lung)
    parts, _ = ndimage.label(thick)
    main = parts == np.bincount(parts[thick]).argmax()
    strays = ndimage.binary_dilation(thick & ~ndimage.binary_dilation(main, iterations=3), iterations=2)
    return ndimage.binary_propagation(main, mask=lung & ~strays)


def _under_the_lungs(lungs: np.ndarray, lesions: np.ndarray, scan: Scan) -> np.ndarray:
    """Solid lumps with no lung beneath them and no lesion near: the diaphragm's domes, or fat under them."""
    solid = lungs & (scan.hu > -250) & ~np.logical_or.accumulate(lungs & (scan.hu < _AERATED_HU))
    return ndimage.binary_opening(solid & ~ndimage.binary_dilation(lesions, iterations=3), np.ones((1, 5, 5)))


def chest_label(folder: Path, scan: Scan) -> np.ndarray:
    """The two lungs and the effusion, from whatever masks the scan has and from the `lungs` bundle."""
    given = {
        path.name.partition(".")[0]: read_mask(path, scan) for path in folder.iterdir() if "image" not in path.name
    }
    if "lobes" in given:
        return _SIDE_OF_LOBE[given["lobes"]]
    if "lungs" in given:
        sides = split_sides(given["lungs"].T).T
        if folder.name in VALIDATION:
            return sides
    else:
        case = open_bundle("lungs").run({"image": scan})
        sides = scan.grid.take(case["mask"], case["scan"].grid)
    nothing = np.zeros_like(sides)
    lesions, effusion = (
        (given.get("infection", nothing) | given.get("nodules", nothing)) > 0,
        given.get("effusion", nothing) > 0,
    )
    right, left = (_smoothed(sides == side, scan, 6) for side in (1, 2))
    sides = np.where(lesions & (sides == 0), 1 + (left > right), sides)
    label = nothing.copy()
    for side in (1, 2):
        label[_mended((sides == side) & ~effusion, sides == 3 - side, scan)] = side
    if "effusion" not in given:
        label[_under_the_lungs(label > 0, lesions, scan)] = 0
    else:  # tumours and collapsed lung have no label: they lie in the lungs' bays
        bays = _smoothed(label > 0, scan, 12) > 0.42
        label[bays & (label == 0) & (scan.hu > -30) & ~ndimage.binary_dilation(effusion, iterations=3)] = IGNORED
        label[effusion] = _EFFUSION
    return label


def _sections(cases: list[Case]) -> dict[str, list[Case]]:
    return {
        "training": [case for case in cases if case["patient"] not in VALIDATION],
        "validation": [case for case in cases if case["patient"] in VALIDATION],
    }


def write_chest(source: str, output: str) -> None:
    """The validation scans keep their published masks untouched, where they have any."""
    root, target, cases = Path(source).resolve(), Path(output).resolve() / "chest", []
    for folder in sorted([*root.glob("chests/*"), *root.glob("volumes/*")]):
        scan = read_scan(folder / "image.nii.gz")
        stored = scan.grid.to_stored(chest_label(folder, scan))
        label = _save(target / "labels" / f"{folder.name}.nii.gz", stored, scan.grid.affine)
        weight = _WEIGHTS.get(folder.name.partition("-")[0], 1.0)
        cases.append({"image": folder / "image.nii.gz", "label": label, "patient": folder.name, "weight": weight})
    write_listing(target, _sections(cases))


def _phantom(path: Path, target: Path, seed: int) -> Case | None:
    """None for a patient who lacks a lobe."""
    shape: Any = nibabel.load(path)
    lobes = np.pad(np.asarray(shape.dataobj, np.uint8), 3)
    if not np.bincount(lobes.ravel(), minlength=6).all():
        return None
    parts = {"image": lung_phantom(lobes.T, _SHAPE_MM, seed).T, "label": lobes, "lungs": _SIDE_OF_LOBE[lobes]}
    files = {key: _save(target / key / path.name, voxels, shape.affine) for key, voxels in parts.items()}
    return {**files, "patient": path.name.partition(".")[0], "cropped": True}  # it has no body to be checked against


def write_lobes(source: str, output: str) -> None:
    """A made-up scan for each public set of lobes, and the two real scans that have lobes, for validation.

    `pose` learns from the scans of ``chest`` and from the made-up ones.
    """
    root, data = Path(source).resolve(), Path(output).resolve()
    target, chests = data / "lobes", json.loads((data / "chest" / "dataset.json").read_bytes())
    with ProcessPoolExecutor() as pool:
        cases = list(filter(None, pool.map(_phantom, sorted(root.glob("lobes/*.nii.gz")), repeat(target), count())))
    shapes = [{"image": case["image"], "label": case["lungs"], "patient": case["patient"]} for case in cases]
    weight = _SHAPES_FOR_POSE * sum(case["weight"] for case in chests["training"])
    write_listing(data / "pose", chests | {"training": chests["training"] + by_patient(shapes, weight)})
    for path in sorted(root.glob("chests/*/lobes.nii.gz")):
        real: Any = nibabel.load(path)
        sides = _SIDE_OF_LOBE[np.asarray(real.dataobj, np.uint8)]
        lungs = _save(target / "lungs" / f"{path.parent.name}.nii.gz", sides, real.affine)
        cases.append(
            {"image": path.with_name("image.nii.gz"), "label": path, "lungs": lungs, "patient": path.parent.name}
        )
    write_listing(target, _sections(cases))


if __name__ == "__main__":
    fire.Fire({"chest": write_chest, "lobes": write_lobes})
