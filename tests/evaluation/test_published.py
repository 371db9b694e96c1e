"""The figures that Fan et al. printed for Inf-Net and its baselines, from the predictions that they published."""

import csv

import pytest

from lungseg_monai.cli.main import main

FIGURES = ("sweep_dice", "sweep_sensitivity", "sweep_specificity", "s_alpha", "e_phi", "mae", "dice")
TABLE = {
    "unet": (0.439, 0.534, 0.858, 0.622, 0.625, 0.186, 0.541),
    "unet-plus-plus": (0.581, 0.672, 0.902, 0.722, 0.720, 0.120, 0.706),
    "inf-net": (0.682, 0.692, 0.943, 0.781, 0.838, 0.082, 0.738),
    "semi-inf-net": (0.739, 0.725, 0.960, 0.800, 0.894, 0.064, 0.770),
    "semi-inf-net-fcn8s-ground-glass": (0.646, 0.720, 0.941, 0.711, 0.882, 0.071, 0.648),
    "semi-inf-net-fcn8s-consolidation": (0.238, 0.186, 0.639, 0.661, 0.660, 0.035, 0.301),
}
CLASSES = {"glass": ["--class", "1=ground-glass"], "consolidation": ["--class", "2=consolidation"]}


@pytest.mark.parametrize("method", TABLE)
def test_the_published_table(data, tmp_path, method):
    maps = data / "medseg" / "published" / method
    options = ["--split", "test", "--maps", str(maps), *CLASSES.get(method.rpartition("-")[2], [])]
    assert main(["evaluate", str(data / "medseg"), *options, "-o", str(tmp_path)]) == 0
    rows = csv.DictReader((tmp_path / "summary.csv").read_text("utf-8-sig").splitlines())
    means = {(row["group"], row["figure"]): row for row in rows}
    assert [float(means["all cases", name]["mean"]) for name in FIGURES] == pytest.approx(TABLE[method], abs=0.003)
    assert [means[group, "mae"]["cases"] for group in ("all cases", "new patients")] == ["48", "20"]
