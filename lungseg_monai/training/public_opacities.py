"""Makes the data set ``infection`` from the public slices and scans, and from slices with painted opacities.

    python -m lungseg_monai.training.public_opacities ../shared/data data

It takes the lung masks of the whole scans from the data set ``chest`` in the same folder.
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import chain, count, repeat
from pathlib import Path

import fire
import numpy as np
import torch
from PIL import Image

from lungseg_monai.core.result import UNKNOWN_CLASS
from lungseg_monai.core.scan import LUNG_WINDOW
from lungseg_monai.scans.masks import IGNORED, read_mask
from lungseg_monai.scans.read import read_scan
from lungseg_monai.training import public_data as public
from lungseg_monai.training.public_data import Case
from lungseg_monai.transforms.acquisition import streaks
from lungseg_monai.transforms.crop import CropSlabsd
from lungseg_monai.transforms.opacity import draw_extent, opacify
from lungseg_monai.transforms.painting import spread, widened

_HELD_OUT = public.VALIDATION - public.MEDSEG_VALIDATION | {"lidc-8", "plethora-1"}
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


def _painted_slices(case: Case, folder: Path, seed: int) -> list[Case]:
    """A quarter of them get streaks from metal instead, which are no opacity."""
    scan, random, cases = read_scan(case["image"]), np.random.RandomState(seed), []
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
        cases.append({**files, "patient": case["patient"], "cropped": True})
    return cases


def _whole_scans(kind: str, root: Path, data: Path, label: str) -> list[Case]:
    """Coronacases' patients are named as in the crops."""
    return [
        {
            "image": path.with_name("image.nii.gz"),
            "label": path,
            "lungs": data / "chest" / "lungs" / f"{(name := path.parent.name)}.nii.gz",
            "patient": f"{kind}_{int(name.partition('-')[2]):03}" if kind == "coronacases" else name,
        }
        | public.NO_CLASS
        for path in sorted(root.glob(f"chests/{kind}-*/{label}.nii.gz"))
    ]


def _trained_on(cases: list[Case]) -> list[Case]:
    return [case for case in cases if case["patient"] not in _HELD_OUT]


def write_data_set(source: str, output: str) -> None:
    root, data = Path(source).resolve(), Path(output).resolve()
    derived, folder = data / "derived", data / "infection"
    for made in (derived, folder / "painted"):
        made.mkdir(parents=True, exist_ok=True)
    medseg, crops = public.medseg_slices(root / "medseg", "train", "val", ""), public.lung_crops(root / "unlabelled")
    radiopaedia, lctsc = (
        [public.volume_case(at, derived) for at in sorted(root.glob(f"volumes/{kind}-*"))]
        for kind in ("radiopaedia", "lctsc")
    )
    whole = _whole_scans("coronacases", root, data, "infection") + _whole_scans("lidc", root, data, "nodules")
    with ProcessPoolExecutor(initializer=torch.set_num_threads, initargs=(1,)) as pool:
        painted = list(chain(*pool.map(_painted_slices, _trained_on(whole), repeat(folder / "painted"), count())))
    labelled_crops = _trained_on(public.labelled_crops(crops, root / "coronacases", derived))
    shares = (medseg, 0.4), (labelled_crops, 0.04), (radiopaedia, 0.07), (lctsc, 0.1), (whole, 0.21), (painted, 0.18)
    sections = public.mix(*shares, held_out=_HELD_OUT)
    # A teacher labels every image again, and those that have no label.
    new_crops = [crop for crop in _trained_on(crops) if "window" not in crop]
    tumours = _trained_on(_whole_scans("plethora", root, data, "effusion"))
    unlabelled = sections["training"] + public.by_patient(new_crops, 0.35) + public.by_patient(tumours, 0.1)
    public.write_listing(folder, sections | {"unlabelled": public.without_label(unlabelled)})


if __name__ == "__main__":
    fire.Fire(write_data_set)
