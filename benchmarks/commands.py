"""Time the commands as whole processes, and the page, on small and large inputs, as ratios to `segment` on one scan.

python benchmarks/commands.py ../shared/data
"""

import argparse
import itertools
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import Request, urlopen

import nibabel
import numpy as np
from scipy import ndimage
from speed import HERE, time_python, warm_up


def requests(studies: Path) -> dict[str, float]:
    """The seconds that a MONAI Label server takes to start, and then to segment each scan."""
    command, start = [sys.executable, "-m", "lungseg_monai", "label", "--studies", studies, "--port=0"], time.time()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"127\.0\.0\.1:\d+", line)))
            seconds = {"label, start": time.time() - start}
            for name in ("small", "large"):
                start = time.time()
                urlopen(Request(f"http://{address}/infer/infection?image={name}&output=image", method="POST")).read()
                seconds[f"label, {name} scan"] = time.time() - start
            return seconds
        finally:
            server.terminate()


def data_set(folder: Path, image: Path, label: Path, count: int) -> Path:
    for part, file in (("images", image), ("labels", label)):
        (folder / part).mkdir(parents=True)
        for number in range(count):
            (folder / part / f"{number}{''.join(file.suffixes)}").symlink_to(file.resolve())
    return folder


def outline(case: Path, folder: Path) -> None:
    """Keeps three slices of a case's masks: its infection as one class, its lobes, and the wall as a new class."""
    for name in ("infection", "lobes", "lungs"):
        image = nibabel.load(case / f"{name}.nii.gz")
        mask = np.asarray(image.dataobj)
        holding = np.flatnonzero(mask.any(axis=(0, 1)))
        outlined = np.zeros_like(mask)
        for z in holding[np.array([1, 3, 5]) * len(holding) // 6]:
            plane = mask[..., z] if name == "lobes" else mask[..., z] > 0
            outlined[..., z] = plane ^ ndimage.binary_dilation(plane, iterations=20) if name == "lungs" else plane
        nibabel.save(nibabel.Nifti1Image(outlined, image.affine), folder / f"{name}.nii")


def loading(page: Path) -> float:
    """The seconds from opening a report in Chromium until its viewer has every slice."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        tab.goto(page.as_uri())
        ready = "() => !document.querySelector('[aria-busy]') && performance.now()"
        return tab.wait_for_function(ready, timeout=120_000).json_value() / 1000


def main(data: Path, scratch: Path, wanted: str) -> None:
    scan, studies = data / "dicom/covid/axial", scratch / "studies"
    picture, mask = (data / "medseg" / part / "000.png" for part in ("images", "labels"))
    volume, label = (data / "volumes/lctsc-3" / f"{name}.nii.gz" for name in ("image", "lungs"))
    studies.mkdir()
    long = scratch / "long.nii.gz"
    for path, slices in ((studies / "small.nii", 25), (studies / "large.nii", 255), (long, 700)):
        time_python(HERE / "resliced.py", scan, slices, path)
    few, many = (data_set(scratch / str(count), volume, label, count) for count in (2, 20))
    out, others = scratch / "out", (scratch / f"out-{number}" for number in itertools.count())
    commands = {
        "segment, 255 slices": ["segment", scan, "-o", out],
        "segment, 255 slices again": ["segment", scan, "-o", out],
        "segment, 700 slices": ["segment", long, "-o", out],
        "segment, 5 mm slices": ["segment", data / "dicom/covid-negative", "-o", out],
        "segment, a picture": ["segment", picture, "-o", out],
        "segment, with maps": ["segment", scan, "--probabilities", "--uncertainty", "-o", next(others)],
        "segment, given lobes": ["segment", scan, "--lobes", out / "axial/lobes.nii.gz", "-o", next(others)],
        "segment, dbfnet": ["segment", scan, "--bundle=dbfnet", "-o", next(others)],
        "few-shot, a picture": ["few-shot", picture, "--support", picture, mask, "-o", next(others)],
        "few-shot, 255 slices": ["few-shot", scan, "--support", picture, mask, "-o", next(others)],
        "fill in infection": ["few-shot", scan, "--support", scan, scratch / "infection.nii", "-o", next(others)],
        "fill in five lobes": ["few-shot", scan, "--support", scan, scratch / "lobes.nii", "-o", next(others)],
        "fill in a new class": ["few-shot", scan, "--support", scan, scratch / "lungs.nii", "-o", next(others)],
        "evaluate, 45 slices": ["evaluate", data / "medseg", "--split=training"],
        "evaluate, 2 scans": ["evaluate", few],
        "evaluate, 20 scans": ["evaluate", many],
        "train 10 steps, 2 scans": ["train", few, "--epochs=1", "--steps=10", "-o", next(others)],
        "train 10 steps, 20 scans": ["train", many, "--epochs=1", "--steps=10", "-o", next(others)],
        "pack": ["pack", "infection", "-o", scratch / "model.zip"],
        "verify": ["verify", scratch / "model.zip"],
        "series": ["series", scan.parent],
        "compare": ["compare", out / "axial", out / "axial", "-o", scratch / "visits.html"],
        "help": ["--help"],
    }
    warm_up()
    unit = 0.0
    for name, words in commands.items():
        if not unit or re.search(wanted, name):
            timing = time_python("-m", "lungseg_monai", *words)
            if not unit:
                unit = timing.seconds
                outline(out / "axial", scratch)
            print(f"{name:<28}{timing.seconds / unit:5.2f}x{timing}", flush=True)
    waits = requests(studies) if re.search(wanted, "label") else {}
    if re.search(wanted, "page"):
        waits |= {f"page, {page.parent.name}": loading(page) for page in sorted(out.glob("*/report.html"))}
    for name, seconds in waits.items():
        print(f"{name:<28}{seconds / unit:5.2f}x{seconds:6.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default="", metavar="REGEX", help="the rows to time after the first; default: all")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="lungseg-benchmark-") as folder:
        main(args.data, Path(folder), args.only)
