"""How often the checks of anatomy turn, refuse and pass rightly, on patients that the `pose` bundle never saw.

python -m benchmarks.anatomy ../shared/data data/chest [scans] [pictures]
"""

import csv
import json
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.poses import POSES, UPRIGHT, mirrored
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.checks import check_scan
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.read import read_scan
from tests import anatomy

Counts = dict[str, Counter[str]]


def outcome(scan: Scan, right: np.ndarray | None = None, cause: str = "") -> str:
    """``right`` is what the models should see, by default the scan as it is."""
    try:
        checked = check_scan(scan)
    except InputError as error:
        return "refused" if cause in str(error) else "refused for another cause"
    if not np.array_equal(checked.hu, scan.hu if right is None else right):
        return "cut" if checked.grid.region else "turned wrongly" if checked.grid.pose else "not noticed"
    return "turned" if checked.grid.pose else "warned" if checked.warnings != scan.warnings else "passed"


def held_out(data: Path, chest: Path) -> list[tuple[Scan, np.ndarray | None]]:
    """The validation scans with their lungs, and the two DICOM studies."""
    cases = json.loads((chest / "dataset.json").read_text(encoding="utf-8"))["validation"]
    labelled = [(scan := read_scan(case["image"]), read_mask(case["label"], scan)) for case in cases]
    return [*labelled, *((read_scan(path), None) for path in sorted(data.glob("dicom/covid*")))]


def count_scans(cases: list[tuple[Scan, np.ndarray | None]], counts: Counts) -> None:
    random, wrong = np.random.default_rng(0), [pose for pose in POSES if pose not in (UPRIGHT, mirrored(UPRIGHT))]
    for full, lungs in cases:
        step = full.hu.shape[2] // 140  # for speed: the checks see less than this
        scan = anatomy.scan_from(full.hu[:, ::step, ::step], anatomy.steps_of(full) * [1, step, step])
        steps = anatomy.steps_of(scan)
        counts["as it is"][outcome(full)] += 1
        counts["mirrored"][outcome(anatomy.mislaid(scan, mirrored(UPRIGHT)))] += 1
        counts["spacing lost"][outcome(anatomy.scan_from(full.hu, np.ones(3)), cause="spacing")] += 1
        counts["saved transposed"][outcome(anatomy.scan_from(scan.hu.T, steps), scan.hu)] += 1
        for pose in wrong:
            kind = "the 14 other poses with axial slices" if pose[0] in "SI" else "the 32 poses with other slices"
            counts[kind][outcome(anatomy.mislaid(scan, pose), scan.hu)] += 1
        for name, hu in anatomy.disorders(scan.hu).items():
            counts[name][outcome(anatomy.scan_from(hu, steps), cause="slices")] += 1
        ill = {} if lungs is None else anatomy.illnesses(scan.hu, lungs[:, ::step, ::step])
        for name, other in (
            {name: anatomy.scan_from(hu, steps) for name, hu in ill.items()} | anatomy.views(scan)
        ).items():
            counts[name][outcome(other)] += 1
            pose = random.choice([pose for pose in wrong if pose[0] in "SI"])
            counts[f"{name}, in a wrong pose"][outcome(anatomy.mislaid(other, pose), other.hu)] += 1


def count_pictures(data: Path, cases: list[tuple[Scan, np.ndarray | None]], counts: Counts) -> None:
    with (data / "medseg" / "index.csv").open(encoding="utf-8") as table:
        slices = [data / f"medseg/images/{row['slice']}.png" for row in csv.DictReader(table) if row["split"] != "test"]
    counts["MedSeg, but for its test split"].update(outcome(read_scan(path)) for path in slices)
    for source in ("radiopaedia", "coronacases"):
        crops = sorted(data.glob(f"unlabelled/{source}*"))[::8]
        counts[f"every eighth {source} crop"].update(outcome(read_scan(path)) for path in crops)
    with tempfile.TemporaryDirectory() as folder:

        def count(name: str, picture: Image.Image, cause: str = "") -> None:
            picture.save(Path(folder, "picture.png"))
            counts[name][outcome(read_scan(Path(folder, "picture.png")), cause=cause)] += 1

        for scan, _ in cases:
            for share in (0.2, 0.3, 0.45, 0.6, 0.75, 0.85):
                count("an axial slice", anatomy.grey(scan.hu[round(share * len(scan.hu))]))
            for name, (picture, cause) in anatomy.wrong_pictures(scan, round(0.6 * len(scan.hu))).items():
                count(name, picture, cause)
        for path in slices[::5]:
            for picture in anatomy.framed(Image.open(path).convert("L")).values():
                count("in a frame", picture)
        for seed in range(20):
            count("clouds", anatomy.clouds(seed, 2 + seed))
        for paper, ink, noise in [(255, 0, 0), (0, 255, 0), (215, 40, 6), (235, 60, 12), (40, 220, 6)]:
            count("a page of text", anatomy.page(paper, ink, noise))


def main(data: str, chest: str, *parts: str) -> None:
    counts: Counts = defaultdict(Counter)
    cases = held_out(Path(data), Path(chest))
    if not parts or "scans" in parts:
        count_scans(cases, counts)
    if not parts or "pictures" in parts:
        count_pictures(Path(data), cases, counts)
    for name, found in counts.items():
        print(f"| {name} | {', '.join(f'{count} {what}' for what, count in found.most_common())} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
