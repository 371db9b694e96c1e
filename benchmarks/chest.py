"""The figures of the `chest` and `lobes` cards, on the scans that neither trained on, through the whole pipeline.

    python benchmarks/chest.py ../shared/data

The made-up disease here shares no code with that of training.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from lungseg_monai.core.text import format_table
from lungseg_monai.inference import Segmenter
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.read import read_scan
from lungseg_monai.training.public_chests import VALIDATION

AERATED_HU = -500
OPAQUE = {"right upper": [1], "right middle": [2], "right lower": [3], "left lower": [5], "left lung": [4, 5]}


def dice(mask, truth):
    return 2 * np.count_nonzero(mask & truth) / (np.count_nonzero(mask) + np.count_nonzero(truth))


def real_figures(segment, folder):
    scan = read_scan(folder / "image.nii.gz")
    truth = {
        path.name.partition(".")[0]: read_mask(path, scan) for path in folder.iterdir() if "image" not in path.name
    }
    result = segment(scan)
    lungs, lobes, effusion = result.lungs > 0, result.maps["lobes"].voxels, result.maps["effusion"].voxels > 0
    row = [folder.name, None, None, f"{scan.grid.slice_ml(effusion).sum():.0f}", None, None]
    if (true := truth.get("lungs", truth.get("lobes"))) is not None:
        left_out = scan.grid.slice_ml((true > 0) & ~lungs & (scan.hu < AERATED_HU)).sum()
        row[1:3] = f"{dice(lungs, true > 0):.3f}", f"{left_out:.1f}"
    if "effusion" in truth:
        row[4] = f"{dice(effusion, truth['effusion'] > 0):.3f}"
    if "lobes" in truth:
        each = [dice(lobes == lobe, truth["lobes"] == lobe) for lobe in range(1, 6)]
        row[5] = f"{np.mean(each):.3f} ({' '.join(f'{value:.3f}' for value in each)})"
    return row


def filled(scan, region, level):
    """The region's air gives way to matter until its mean is about ``level`` HU. A few bubbles of air stay."""
    random = np.random.default_rng(0)
    bubbles = ndimage.binary_dilation(random.random(region.shape, np.float32) < 2e-4, iterations=2)
    share = (
        (level - scan.hu[region].mean()) / (40 - scan.hu[region].mean()) * (ndimage.binary_dilation(region) & ~bubbles)
    )
    hu = scan.hu + share * ((40 - scan.hu).clip(0) + 20 * random.standard_normal(region.shape, np.float32))
    return replace(scan, hu=hu.astype(np.int16))


def painted_figures(segment, folder):
    scan = read_scan(folder / "image.nii.gz")
    lobes = read_mask(folder / "lobes.nii.gz", scan)
    kinds = [(name, part, 40) for name, part in OPAQUE.items()]
    for name, part, level in [*kinds, ("right lower", [3], -600), ("both lungs", [1, 2, 3, 4, 5], -600)]:
        region = np.isin(lobes, part)
        result = segment(filled(scan, region, level))
        found = (result.infection > 0) | (result.maps["effusion"].voxels > 0)
        yield [folder.name, f"{name} at {level} HU", f"{found[region].mean():.0%}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data, segment = parser.parse_args().data, Segmenter()
    folders = [folder for name in sorted(VALIDATION) for folder in data.glob(f"*/{name}")]
    header = ["Scan", "Lungs, Dice", "Aerated left out, ml", "Effusion, ml", "Effusion, Dice", "Lobes, Dice"]
    print(format_table(header, [real_figures(segment, folder) for folder in folders]), end="\n\n")
    rows = [row for folder in folders if (folder / "lobes.nii.gz").exists() for row in painted_figures(segment, folder)]
    print(format_table(["Scan", "Filled", "Found as infection or effusion"], rows, text_columns=2))


if __name__ == "__main__":
    main()
