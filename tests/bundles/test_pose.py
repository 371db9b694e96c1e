"""The `pose` bundle gives no mask of its own, so it has its own tests under `python -m monai.bundle`."""

import json

import nibabel
import numpy as np

from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.bundle.locate import SHIPPED, find_bundle, read_metadata
from lungseg_monai.scans.synthetic import synthetic_chest

CONFIGS = SHIPPED / "pose/configs"


def test_inference_says_how_the_file_lies(monai_bundle, data, tmp_path):
    image = nibabel.load(data / "chests/coronacases-9/image.nii.gz").slicer[::2, ::2, ::2]
    nibabel.Nifti1Image(np.asarray(image.dataobj), abs(image.affine)).to_filename(tmp_path / "ct.nii")
    monai_bundle("run", "inference", config_file=CONFIGS / "inference.json", dataset_dir="ct.nii", output_dir="out")
    found = json.loads((tmp_path / "out/ct/pose.json").read_text())
    assert found["header"] == "RAS" and found["anatomy"]["LPS"] > 0.7


def test_training_leaves_a_bundle_that_runs(monai_bundle, data_set):
    brief = {"epochs": 1, "steps": 1, "batch_size": 2, "side": 16}
    monai_bundle("run", "training", config_file=CONFIGS / "train.json", dataset_dir=data_set, output_dir="new", **brief)
    root = find_bundle("new")
    metadata = read_metadata(root)
    assert metadata["network_data_format"]["outputs"]["pred"]["num_channels"] == 49
    assert "val_accuracy" in metadata["eval_metrics"]
    assert Bundle(root).run({"image": synthetic_chest(shape=(4, 64, 64)).scan})["lung_share"].shape == (4, 4, 4)
