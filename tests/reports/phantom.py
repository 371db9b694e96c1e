"""A chest of boxes, whose volumes can be worked out by hand, and the programs that check the outputs."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from lungseg_monai.core.grid import Grid
from lungseg_monai.core.result import (
    EFFUSION_LABELS,
    INFECTION_LABELS,
    LOBE_LABELS,
    LUNG_LABELS,
    LabelMap,
    ModelInfo,
    Result,
)
from lungseg_monai.core.scan import Scan

MODELS = {
    role: ModelInfo(name=role, version="1.2.3", sha256=role[0].encode().hex() * 32) for role in ("lungs", "infection")
}
SPACING = (10.0, 5.0, 4.0)  # A voxel holds 0.2 ml.


def arrays():
    """Upright HU, lungs and infection. No side of a slice is a multiple of 8, and nothing is symmetrical.

    The right lung has 9 x 20 x 10 voxels (360 ml), with 3 x 10 x 5 (30 ml) of ground-glass in its top third.
    The left lung has 6 x 20 x 10 (240 ml), with 2 x 5 x 6 (12 ml) of consolidation in its bottom third.
    """
    lungs = np.zeros((13, 35, 41), np.uint8)
    infection = np.zeros_like(lungs)
    lungs[2:11, 6:26, 7:17] = 1
    lungs[4:10, 6:26, 23:33] = 2
    infection[8:11, 8:18, 9:14] = 1
    infection[4:6, 12:17, 25:31] = 2
    hu = np.full(lungs.shape, -1000, np.int16)
    hu[:, 3:-3, 3:-3] = 40
    hu[lungs > 0] = -850
    hu[infection > 0] = -400
    return hu, lungs, infection


def upright_grid(shape, **options):
    return Grid(shape=shape[::-1], affine=np.diag([-SPACING[2], -SPACING[1], SPACING[0], 1]), **options)


def segmentation(scan=None, *, crop=np.s_[:], **changes):
    hu, lungs, infection = (np.ascontiguousarray(array[crop]) for array in arrays())
    scan = scan or Scan(name="phantom", kind="volume", hu=hu, grid=upright_grid(hu.shape), checked=True)
    return result_of(scan, **{"lungs": lungs, "infection": infection} | changes)


def result_of(scan, lungs, infection, labels=INFECTION_LABELS, models=MODELS, **details):
    """``details`` are further fields of the infection's map."""
    maps = {
        "lungs": LabelMap(voxels=lungs, labels=LUNG_LABELS, model=models.get("lungs")),
        "infection": LabelMap(voxels=infection, labels=labels, model=models.get("infection"), **details),
    }
    return Result(scan=scan, maps=maps)


def with_anatomy(result, crop=np.s_[:]):
    """Adds lobes, and an effusion of 40 ml behind the right lung and 8 ml behind the left.

    Each right lobe is a third of its lung (120 ml), and each left lobe a half (120 ml). So the right upper lobe is 25%
    ground-glass, and the left lower 10% consolidation.
    """
    lobes, effusion = np.zeros((2, *arrays()[1].shape), np.uint8)
    for value, part in enumerate(np.s_[8:11, 5:8, 2:5], 1):
        lobes[part, 6:26, 7:17] = value
    lobes[7:10, 6:26, 23:33], lobes[4:7, 6:26, 23:33] = 4, 5
    effusion[2:7, 26:30, 7:17] = effusion[4:6, 26:28, 23:33] = 1
    model = ModelInfo(name="chest", version="4.5.6", sha256="c" * 64)
    return result.with_maps(
        lobes=LabelMap(voxels=lobes[crop] * (result.lungs > 0), labels=LOBE_LABELS, model=model),
        effusion=LabelMap(voxels=np.ascontiguousarray(effusion[crop]), labels=EFFUSION_LABELS, model=model),
    )


def with_infection(result, **changes):
    return result.with_maps(infection=replace(result.findings, **changes))


def picture(**changes):
    scan = Scan(name="slice", kind="picture", hu=arrays()[0][8:9], grid=Grid.of_picture(width=41, height=35))
    return segmentation(scan, crop=np.s_[8:9], **changes)


def program(name):
    """A program's path. Tests that need it skip without it, except in CI."""
    path = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name} on PATH")
    return path
