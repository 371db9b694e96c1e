"""`python -m monai.bundle run` trains, segments and scores with every bundle."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.bundle.locate import SHIPPED, find_bundle
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.read import read_scan
from lungseg_monai.sharing.pack import pack
from lungseg_monai.sharing.verify import verify
from tests.data_sets import dice

SMOKE = Path(__file__).parents[2] / "configs/smoke.json"
TRAIN = SHIPPED / "lungs/configs/train.json"


def joined(*paths):
    return str([str(path) for path in paths])


def support(bundle, data_set):
    """The option that a few-shot bundle needs, and the same as the keys of a case."""
    if bundle.name != "fss_ncov":
        return {}, {}
    image, mask = (str(max((data_set / part).iterdir())) for part in ("images", "labels"))
    return {"supports": [[image, mask]]}, {"supports": [{"image": image, "mask": mask}]}


def test_training_leaves_a_bundle_that_can_be_shared(monai_bundle, bundle, data_set, tmp_path):
    configs = joined(bundle / "configs/train.json", SMOKE)
    monai_bundle("run", "training", config_file=configs, dataset_dir=data_set, output_dir="trained")
    assert [path.name for path in tmp_path.iterdir()] == ["trained"]
    assert Bundle(find_bundle("trained")).parser["size"] == [64, 64]
    pack("trained", "trained.zip")
    assert "passed" in dict(verify("trained.zip"))["self-test"]


def test_inference_gives_lungsegs_mask(monai_bundle, bundle, data_set, tmp_path):
    path = min((data_set / "images").iterdir())
    config, (option, case) = bundle / "configs/inference.json", support(bundle, data_set)
    monai_bundle("run", "inference", config_file=config, dataset_dir=path, output_dir="out", **option)
    (mask,) = tmp_path.glob("out/*/*.nii.gz")
    scan = read_scan(path)
    expected = Bundle(bundle).run({"image": scan, **case})["mask"]
    assert expected.any()
    np.testing.assert_array_equal(read_mask(mask, scan), expected)


def test_evaluation_scores_that_mask(monai_bundle, bundle, data_set, tmp_path):
    configs = joined(bundle / "configs/inference.json", bundle / "configs/evaluate.json")
    option, case = support(bundle, data_set)
    monai_bundle("run", "evaluation", config_file=configs, dataset_dir=data_set, output_dir="out", **option)
    with (tmp_path / "out/summary.csv").open(encoding="utf-8-sig") as table:
        whole = next(row for row in csv.DictReader(table) if row["figure"] == "dice")
    model, labels, scores = Bundle(bundle), data_set / ("lungs" if bundle.name == "lungs" else "labels"), []
    for scan, path in ((read_scan(path), path) for path in (data_set / "images").iterdir()):
        scores.append(dice(model.run({"image": scan, **case})["mask"] > 0, read_mask(labels / path.name, scan) > 0))
    assert float(whole["mean"]) == pytest.approx(np.mean(scores), abs=1e-3)


def test_a_yaml_overlay_trains_as_its_json_does(monai_bundle, data_set, tmp_path):
    overlay = {"steps": 2, "learning_rate": 1e-4, "weight_decay": 1e-2, "network_def#decoder": [16, 8, 8, 8]}
    (tmp_path / "overlay.json").write_text(json.dumps(overlay))
    (tmp_path / "overlay.yaml").write_text(
        "steps: 2\nlearning_rate: 1e-4\nweight_decay: 1e-2\nnetwork_def#decoder: [16, 8, 8, 8]\n"
    )
    (tmp_path / "faster.yaml").write_text("learning_rate: 1e-2\n")
    runs = {"json": ["overlay.json"], "yaml": ["overlay.yaml"], "faster": ["overlay.yaml", "faster.yaml"]}
    weights = {}
    for name, overlays in runs.items():
        torch.manual_seed(len(weights))  # the config's own seed must decide
        monai_bundle("run", config_file=joined(TRAIN, SMOKE, *overlays), dataset_dir=data_set, output_dir=name)
        weights[name] = (tmp_path / name / "models/model.pt").read_bytes()
    assert weights["json"] == weights["yaml"] != weights["faster"]


def causes(error):
    return f"{error} {causes(error.__cause__)}" if error else ""


@pytest.mark.parametrize("config", ["train", "inference"])
def test_a_misspelt_override_is_an_error(monai_bundle, bundle, config):
    with pytest.raises(SystemExit, match="did you mean batch_size?"):
        monai_bundle("run", config_file=bundle / f"configs/{config}.json", batch_sise=2)


@pytest.mark.parametrize("key", ["epoch", "network_def#dropuot", "train#epochs", "validate#datset"])
def test_a_misspelt_key_in_an_overlay_is_an_error(monai_bundle, data_set, tmp_path, key):
    (tmp_path / "overlay.yaml").write_text(f"{key}: 1\n")
    with pytest.raises((RuntimeError, SystemExit)) as caught:
        monai_bundle("run", config_file=joined(TRAIN, SMOKE, "overlay.yaml"), dataset_dir=data_set, output_dir="out")
    assert key.rpartition("#")[2] in causes(caught.value) and not (tmp_path / "out/models").exists()


def test_the_command_itself_refuses_in_one_line(data_set, tmp_path):
    command = [sys.executable, "-m", "monai.bundle", "run", "training", "--config_file", joined(TRAIN, SMOKE)]
    command += ["--dataset_dir", data_set, "--output_dir", "out"]
    refused = subprocess.run([*command, "--epocs", "1"], cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode == 1 and "Traceback" not in refused.stderr
    assert refused.stderr.splitlines()[-1] == "lungseg: epocs: is no setting of this config; did you mean epochs?"
