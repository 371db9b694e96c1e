"""The 3D bundles through MONAI's command line and ours."""

import csv
import json

import nibabel
import numpy as np
import pytest

from lungseg_monai import segment
from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.cli.main import main
from lungseg_monai.scans.synthetic import synthetic_chest


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """A data set of two chests for each bundle, and what `segment` makes of the first."""
    root = tmp_path_factory.mktemp("chests")
    for seed, name in enumerate("ab"):
        chest = synthetic_chest(shape=(40, 96, 96), seed=seed)
        thirds = 2 - np.arange(40)[:, None, None] * 3 // 40
        lobes = np.select([chest.lungs == 1, chest.lungs == 2], [1 + thirds, 4 + thirds // 2])
        for bundle, label in {"chest": chest.lungs, "lobes": lobes.astype(np.uint8)}.items():
            chest.save(root / bundle / "images" / f"{name}.nii.gz")
            (root / bundle / "labels").mkdir(exist_ok=True)
            image = nibabel.Nifti1Image(chest.scan.grid.to_stored(label), chest.scan.grid.affine)
            image.to_filename(root / bundle / "labels" / f"{name}.nii.gz")
    (case,) = segment(root / "chest/images/a.nii.gz", root / "out", progress=False)
    return root, case.folder


@pytest.mark.parametrize(("name", "maps"), [("chest", ["lungs", "effusion", "lobes"]), ("lobes", ["lobes"])])
def test_monais_inference_writes_lungsegs_masks(monai_bundle, scans, tmp_path, name, maps):
    root, expected = scans
    config = SHIPPED / name / "configs/inference.json"
    monai_bundle("run", "inference", config_file=config, dataset_dir=root / "chest/images/a.nii.gz", output_dir="out")
    for file in (f"{stem}.nii.gz" for stem in maps):
        np.testing.assert_array_equal(voxels(tmp_path / "out/a" / file), voxels(expected / file))
    assert voxels(expected / "lobes.nii.gz").max() == 5


def test_evaluate_scores_the_lungs_together_and_each_class(scans, tmp_path):
    assert main(["evaluate", str(scans[0] / "chest"), "--bundle", "chest", "-o", str(tmp_path)]) == 0
    with (tmp_path / "summary.csv").open(encoding="utf-8-sig") as table:
        dice = {row["label"]: float(row["mean"]) for row in csv.DictReader(table) if row["figure"] == "dice"}
    assert min(dice[name] for name in ("lungs", "right lung", "left lung")) > 0.9


@pytest.mark.parametrize("name", ["chest", "lobes"])
def test_train_leaves_a_bundle_that_runs(scans, tmp_path, name):
    root, model = scans[0], tmp_path / "mine"
    short = ["--epochs", "1", "--steps", "1", "--set", "patch=[32,32,32]"]
    assert main(["train", str(root / name), "-o", str(model), "--from", name, *short]) == 0
    own, shipped = (json.loads((at / "configs/metadata.json").read_text()) for at in (model, SHIPPED / name))
    assert own["gives"] == shipped["gives"] and "Dice" in (model / "docs/README.md").read_text()
    if name == "chest":
        (case,) = segment(root / "chest/images/a.nii.gz", tmp_path / "out", lungs_bundle=model, progress=False)
        assert case.report["models"]["effusion"]["version"].endswith("+retrained")
