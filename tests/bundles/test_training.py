"""MONAI's own handlers in a train config, and networks of other shapes, through MONAI's command line."""

import json

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.bundle.locate import SHIPPED, find_bundle, read_metadata
from tests.data_sets import TINY, write_data_set

HALVING = {
    "scheduler": {
        "_target_": "torch.optim.lr_scheduler.StepLR",
        "optimizer": "@optimizer",
        "step_size": 1,
        "gamma": 0.5,
    },
    "+train#handlers": [{"_target_": "LrScheduleHandler", "lr_scheduler": "@scheduler"}],
}
WHOLE_STATE = {name: f"@{name}" for name in ("network", "average", "optimizer")}


class Killed(BaseException):
    pass


@pytest.fixture
def train(monai_bundle, data_set, tmp_path):
    """Trains a tiny `infection`, and gives its weights, and each step's learning rate and gradient's norm."""

    def run(overlay, output="out", kill_at=None):
        settings = {"dataset_dir": str(data_set), "cache_dir": str(data_set.parent / "cache"), "learning_rate": 0.01}
        (tmp_path / "overlay.json").write_text(json.dumps(TINY | settings | overlay))
        rates, norms = [], []

        def watch(optimizer, *_):
            rates.append(optimizer.param_groups[0]["lr"])
            norms.append(torch.nn.utils.get_total_norm(at.grad for at in optimizer.param_groups[0]["params"]).item())
            if len(rates) == kill_at:
                raise Killed

        with register_optimizer_step_pre_hook(watch):
            files = [str(SHIPPED / "infection/configs/train.json"), "overlay.json"]
            monai_bundle("run", "training", config_file=files, output_dir=output)
        return (tmp_path / output / "models/model.pt").read_bytes(), rates, norms

    return run


def test_a_scheduler_takes_over_the_learning_rate_and_resumes_exactly(train):
    overlay = HALVING | {"epochs": 3, "steps": 2}
    whole, rates, _ = train(overlay)
    assert rates == [0.01, 0.01, 0.005, 0.005, 0.0025, 0.0025]
    with pytest.raises(Killed):
        train(overlay, "broken", kill_at=4)
    assert train(overlay, "broken")[:2] == (whole, rates[2:])


def test_monais_checkpoints_resume_exactly(train):
    saver = {"_target_": "CheckpointSaver", "save_dir": "saved", "save_interval": 1}
    loader = {"_target_": "CheckpointLoader", "load_path": "saved/checkpoint_epoch=1.pt"}

    def attached(handler, key):  # A handler that holds the trainer cannot be among the trainer's arguments.
        handler = handler | {key: WHOLE_STATE | {"trainer": "@train#trainer"}}
        return {"extra": handler, "training": ["$@extra.attach(@train#trainer)", "$@train#trainer.run()"]}

    whole, rates, _ = train(attached(saver, "save_dict"))
    assert train(attached(loader, "load_dict"), "again")[:2] == (whole, rates[3:])


def test_stock_handlers_get_their_events_and_outputs(train, tmp_path):
    loss = "$monai.handlers.from_engine(['loss'], first=True)"
    best = {"save_dir": "best", "save_dict": {"model": "$@average.module"}, "key_metric_filename": "model.pt"}
    overlay = {
        "+train#handlers": [
            {"_target_": "MetricLogger", "loss_transform": loss},
            {
                "_target_": "PostProcessing",
                "transform": {"_target_": "CopyItemsd", "keys": "pred", "names": "logits"},
                "event": "MODEL_COMPLETED",
            },
        ],
        "+validate#handlers": [{"_target_": "CheckpointSaver", "save_key_metric": True, **best}],
        "finalize": ["$torch.save([@train#handlers#6.loss, list(@train#trainer.state.output[0])], 'seen.pt')"],
    }
    train(overlay)
    losses, keys = torch.load(tmp_path / "seen.pt")
    assert [step for step, _ in losses] == [1, 2, 3, 4, 5, 6] and "logits" in keys
    assert torch.load(tmp_path / "best/model.pt").keys() == torch.load(tmp_path / "out/models/model.pt").keys()


def test_clipping_and_averaging_can_be_turned_off(train, tmp_path):
    last = {"finalize": ["$torch.save(@network.state_dict(), 'last.pt')"]}

    def saved_the_last_weights():
        saved, latest = (torch.load(tmp_path / name)["head.weight"] for name in ("out/models/model.pt", "last.pt"))
        return torch.equal(saved, latest.half())

    assert max(train(last | {"clip_norm": 0.01})[2]) < 0.0101 and not saved_the_last_weights()
    assert min(train(last | {"clip_norm": 0, "average_decay": 0})[2]) > 0.0101 and saved_the_last_weights()


def test_neighbouring_slabs_carry_over_to_inference_from_2d_weights(train, data_set):
    train({}, "flat")
    train({"neighbours": 1, "initial_weights": "flat/models/model.pt"})
    bundle = Bundle(find_bundle("out"))
    case = bundle.run({"image": min((data_set / "images").iterdir())})
    assert len(case["image"]) == 3 and case["mask"].shape == case["scan"].hu.shape
    assert read_metadata(bundle.root)["network_data_format"]["inputs"]["image"]["num_channels"] == 3


def test_volumes_of_different_sizes_and_two_channels_train_in_batches(train, tmp_path):
    cases = []
    for slices in (4, 7):
        folder = write_data_set(tmp_path / f"data{slices}", cases=1, shape=(slices, 96, 96))
        parts = {"image": "images", "label": "labels", "lungs": "lungs"}
        cases.append({key: str(next((folder / part).iterdir())) for key, part in parts.items()})
    network = {"_target_": "UNet", "spatial_dims": 3, "in_channels": 2, "out_channels": 3}
    overlay = {
        "network_def": network | {"channels": [4, 8], "strides": [[1, 2, 2]]},
        "preprocessing#transforms#3#masks": ["lungs"],
        "patch": [4, 16, 16],
        "batch_size": 3,
        "strong": [{"_target_": "lungseg_monai.transforms.RandCutMixBatchd"}],
        "pseudo_labels": None,
        "finalize": ["$torch.save(@validate#evaluator.state.batch, 'batch.pt')"],
    }
    for part in ("train", "validate"):
        overlay |= {f"{part}#dataset#data": cases, f"{part}#dataset#spatial_dims": 3}
    train(overlay)
    short, long = torch.load(tmp_path / "batch.pt")
    assert short["image"].shape == long["image"].shape and len(short["image"]) == 2
    assert set(np.unique(short["label"])) - set(np.unique(long["label"])) == {254}
    assert set(np.unique(long["label"])) == {0, 1, 2} and long["image"][1].max() == 255
    assert "val_dice" in read_metadata(tmp_path / "out")["eval_metrics"]
