"""What the quick path costs in accuracy: the Dice of its masks against those of float32.

python benchmarks/precision.py SCAN...

Every stage of the reference runs in float32, and its infection goes through MONAI's plain slice inferer. A figure in
brackets counts a voxel only if it has the same class in both.
"""

import sys

import numpy as np

from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.inference import Pipeline, Segmenter, Stage
from lungseg_monai.scans.read import read_scan


def in_float32(pipeline: Pipeline) -> Pipeline:
    *anatomy, last = pipeline.stages
    stages = [Stage(stage.root, "cpu", {"amp": False}) for stage in anatomy]
    plain = Stage(last.root, "cpu")
    plain._bundle = Bundle(last.root, "cpu", inferer={"_target_": "SliceInferer", "roi_size": "@size"})
    return Pipeline([*stages, plain], pipeline.wanted)


def agreement(one: np.ndarray, other: np.ndarray) -> str:
    both, size = (one > 0) & (other > 0), (np.count_nonzero(one) + np.count_nonzero(other)) / 2
    return f"{both.sum() / size:.4f} ({(both & (one == other)).sum() / size:.4f})" if size else "none"


if __name__ == "__main__":
    quick = Segmenter(device="cpu")
    exact = in_float32(quick)
    for path in sys.argv[1:]:
        scan = read_scan(path)
        found, expected = quick(scan).maps, exact(scan).maps
        figures = (f"{name} {agreement(found[name].voxels, expected[name].voxels)}" for name in expected)
        print(f"{path}: {', '.join(figures)}", flush=True)
