"""Each overlay of DBF-Net's study, through MONAI's own workflow, on a tiny data set."""

from pathlib import Path

import numpy as np
import pytest
import torch
from monai.bundle import create_workflow
from PIL import Image

from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.networks.blocks.aff import AFF
from lungseg_monai.networks.blocks.fefp import FEFP
from lungseg_monai.networks.blocks.ldc import LDC
from lungseg_monai.networks.blocks.pyconv import PyConv
from lungseg_monai.training.pseudo_labels import ProgressiveLabels

ROOT = Path(__file__).parents[2]
OVERLAYS = [
    f"{part}/{path.stem}" for part in ("dbfnet", "baselines") for path in sorted(ROOT.glob(f"configs/{part}/*.json"))
]
# The blocks, and whether training adds an enhanced copy, where they are not the whole network's.
ABLATIONS = {
    "dbfnet/unet": (set(), False),
    "dbfnet/unet_fefp": ({FEFP}, False),
    "dbfnet/unet_fefp_enhanced": ({FEFP, AFF}, True),
    "dbfnet/unet_fefp_ldc": ({FEFP, LDC}, False),
    "dbfnet/no_enhancement": ({FEFP, LDC, AFF}, False),
    "dbfnet/pyconv": ({PyConv, LDC, AFF}, True),
} | {name: (set(), False) for name in OVERLAYS if name.startswith("baselines")}
ROUNDS = {"dbfnet/paper": 8} | {f"dbfnet/progressive_{count}": count for count in (8, 16, 32)}
NETWORKS = {
    "baselines/unet": "BasicUNet",
    "baselines/unet_plus_plus": "UNetPlusPlus",
    "baselines/resnet_unet": "FlexibleUNet",
}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for folder, values in {"images": 256, "labels": 3, "lungs": 2}.items():
        (root / folder).mkdir()
        for name in "abc":
            Image.fromarray(random.integers(values, size=(64, 64), dtype=np.uint8)).save(root / folder / f"{name}.png")
    return root


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_it_takes_a_step_and_leaves_a_bundle(overlay, dataset, tmp_path):
    unlabelled = [{"image": str(dataset / "images/a.png"), "lungs": str(dataset / "lungs/a.png")}]
    workflow = create_workflow(
        config_file=[str(ROOT / "bundles/dbfnet/configs/train.json"), str(ROOT / f"configs/{overlay}.json")],
        workflow_name="lungseg_monai.bundle.Workflow",
        workflow_type="train",
        logging_file=False,
        dataset_dir=str(dataset),
        output_dir=str(tmp_path),
        **{"epochs": 1, "steps": 1, "batch_size": 2, "size": [32, 64], "patch": [32, 64], "device": "cpu"},
        **{"unlabelled#data": unlabelled, "pseudo_labels#start": 0},
    )
    trainer = workflow.trainer
    before = torch.nn.utils.parameters_to_vector(weight.contiguous() for weight in trainer.network.parameters())
    workflow.run()
    after = torch.nn.utils.parameters_to_vector(weight.contiguous() for weight in trainer.network.parameters())
    assert not torch.equal(before, after)

    blocks, enhanced = ABLATIONS.get(overlay, ({FEFP, LDC, AFF}, True))
    network = Bundle(tmp_path, "cpu").parts["network"]
    assert {type(module) for module in network.modules()} & {FEFP, LDC, AFF, PyConv} == blocks
    assert trainer.state.output[0]["image"].shape[0] == 1 + enhanced
    assert (trainer.pseudo_labels is None) == (overlay == "dbfnet/no_pseudo_labels")
    rounds = trainer.pseudo_labels.count if isinstance(trainer.pseudo_labels, ProgressiveLabels) else None
    assert rounds == ROUNDS.get(overlay)
    assert type(network).__name__ == NETWORKS.get(overlay, "DBFNet")
    assert getattr(network, "enhance", False) == enhanced
    assert trainer.optimizer.defaults["decoupled_weight_decay"] == (overlay != "dbfnet/coupled_decay")
    if overlay == "dbfnet/paper":
        assert network.head.in_channels == 32
        assert not (trainer.clip_norm or trainer.state.anneal or trainer.weak.transforms)
        assert [type(transform).__name__ for transform in trainer.strong.transforms] == ["AddEnhancedCopyd"]
