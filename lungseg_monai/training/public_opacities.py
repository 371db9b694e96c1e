"""Adds whole scans and painted slices to the public infection data, for disease that fills a lobe or a whole lung.

    python -m lungseg_monai.training.public_opacities ../shared/data data

It writes the data set ``infection_severe``, from ``infection_all`` and ``chest`` in the same folder.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import fire
import numpy as np
import torch
from PIL import Image

from lungseg_monai.core.result import UNKNOWN_CLASS
from lungseg_monai.core.scan import LUNG_WINDOW
from lungseg_monai.scans.masks import IGNORED, read_mask
from lungseg_monai.scans.read import read_scan
from lungseg_monai.training.public_data import Case, by_patient, write_listing
from lungseg_monai.transforms.acquisition import streaks
from lungseg_monai.transforms.crop import CropSlabsd
from lungseg_monai.transforms.opacity import draw_extent, opacify
from lungseg_monai.transforms.painting import spread, widened

TRAINING = [*(f"coronacases-{number}" for number in (1, 3, 4, 5, 6, 7, 8, 10)), "lidc-3", "lidc-7"]
VALIDATION = ["coronacases-2", "coronacases-9"]
_TUMOURS = [f"plethora-{number}" for number in (8, 16, 24, 28)]
_SHARES = {"medseg": 0.42, "unlabelled": 0.04, "radiopaedia": 0.05, "lctsc": 0.09, "whole": 0.2, "painted": 0.2}
_SLICES_A_SCAN = 240
_PIXEL_MM = 1.05
_PATTERNS = {"whole": 0.42, "lobe": 0.33, "gravity": 0.13, "mass": 0.12}
# In HU. Between faint and plain ground-glass a pixel teaches nothing; between the classes it has no class.
_FAINT, _GROUND_GLASS, _DENSE, _CONSOLIDATION = -720, -640, -320, -160


def _paint(random: np.random.RandomState, hu: torch.Tensor, lungs: torch.Tensor, label: torch.Tensor) -> None:
    """Gives one lung or both an opacity, and labels it by the density that results."""
    pattern = random.choice(list(_PATTERNS), p=list(_PATTERNS.values()))
    depth = random.uniform(0.22, 0.6) if random.rand() < 0.55 else min(random.uniform(0.6, 1.5), 1)
    for side in random.permutation(2)[: 2 if random.rand() < 0.6 else 1]:
        lung = lungs[side]
        if (lung > 0.5).sum() < 200:
            continue
        extent = draw_extent(random, lung[None], pattern, _PIXEL_MM)
        hu.copy_(opacify(random, hu, lung, extent, depth, _PIXEL_MM))
        level = spread(hu * lung, 3) / spread(lung, 3).clamp(min=0.01)
        painted = (extent > 0.5) & (lung > 0.5) & (level > _FAINT)
        label[(widened(painted.float(), 2) > 0) & (label == 0)] = IGNORED
        for least, value in ((_GROUND_GLASS, 1), (_DENSE, UNKNOWN_CLASS), (_CONSOLIDATION, 2)):
            label[painted & (level > least)] = value


def _painted_slices(case: Case, folder: Path, random: np.random.RandomState) -> Iterator[Case]:
    """A quarter of them get streaks from metal instead, which are no opacity."""
    scan = read_scan(case["image"])
    found = {"lungs": read_mask(case["lungs"], scan), "label": (read_mask(case["label"], scan) > 0) * np.uint8(255)}
    crop = CropSlabsd(around="lungs", size=(224, 288), slab_mm=3, masks=["right lung", "left lung"], label_key="label")
    slabs, (low, high) = crop({"scan": scan, **found}), LUNG_WINDOW
    for number, at in enumerate(random.randint(slabs["image"].shape[1], size=_SLICES_A_SCAN)):
        hu, label = slabs["image"][0, at] * (high - low) + low, slabs["label"][0, at].clone()
        if number % 4:
            _paint(random, hu, slabs["image"][1:, at], label)
        else:
            hu += streaks(random, hu, strength=random.uniform(4000, 22000))
        files = {key: folder / f"{case['patient']}-{number}-{key}.png" for key in ("image", "label")}
        Image.fromarray((((hu - low) / (high - low)).clamp(0, 1) * 255).round().byte().numpy()).save(files["image"])
        Image.fromarray(label.numpy()).save(files["label"])
        yield {**files, "patient": case["patient"], "cropped": True}


def _whole_scan(name: str, root: Path, data: Path) -> Case:
    folder = root / "chests" / name
    kind, _, number = name.partition("-")
    return {
        "image": folder / "image.nii.gz",
        "label": folder / ("nodules.nii.gz" if kind == "lidc" else "infection.nii.gz"),
        "label_map": {"1": UNKNOWN_CLASS},
        "lungs": data / "chest" / "labels" / f"{name}.nii.gz",
        "patient": name if kind == "lidc" else f"{kind}_{int(number):03}",  # as the crops of the same patient
    }


def _shared(cases: list[Case], group: str) -> list[Case]:
    return [case | {"weight": _SHARES[group] / len(cases)} for case in cases]


def _unlabelled(training: list[Case], crops: list[Case], root: Path) -> list[Case]:
    """What teachers label for a student: the training images again, and those that have no label."""
    tumours = [{"image": root / "chests" / name / "image.nii.gz", "patient": name} for name in _TUMOURS]
    cases = training + by_patient(crops, 0.5) + by_patient(tumours, 0.08)
    return [{key: value for key, value in case.items() if key not in ("label", "label_map")} for case in cases]


def write_data_set(source: str, output: str) -> None:
    root, data = Path(source).resolve(), Path(output).resolve()
    folder, random = data / "infection_severe", np.random.RandomState(0)
    (folder / "painted").mkdir(parents=True, exist_ok=True)
    before = json.loads((data / "infection_all" / "dataset.json").read_bytes())
    whole = [_whole_scan(name, root, data) for name in TRAINING]
    painted = [entry for case in whole for entry in _painted_slices(case, folder / "painted", random)]
    training = _shared(whole, "whole") + _shared(painted, "painted")
    for group in ("medseg", "unlabelled", "radiopaedia", "lctsc"):  # by the folder that a case's image is in
        cases = [case for case in before["training"] if group in str(Path(case["image"]).parent.relative_to(root))]
        training += _shared(cases, group)
    validation = [case for case in before["validation"] if not case.get("cropped")]
    sections = {"training": training, "validation": validation + [_whole_scan(name, root, data) for name in VALIDATION]}
    write_listing(folder, sections | {"unlabelled": _unlabelled(training, before["unlabelled"], root)})


if __name__ == "__main__":
    fire.Fire(write_data_set)
