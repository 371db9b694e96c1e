"""Episodes, their loss, and the few-shot train config with each of its overlays."""

from pathlib import Path

import numpy as np
import pytest
import torch
from monai.bundle import create_workflow
from torch.utils.data import DataLoader

from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.bundle.workflow import Workflow
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import UNKNOWN_CLASS
from lungseg_monai.networks.blocks.mpp import MPP
from lungseg_monai.networks.blocks.rr import RR
from lungseg_monai.networks.res2net import Res2Block
from lungseg_monai.training.dataset import DrawSampler
from lungseg_monai.training.episode_classes import CLASSES, Slice
from lungseg_monai.training.episodes import Episodes
from lungseg_monai.training.losses import ManifoldEmbeddingLoss
from tests.data_sets import TINY, write_data_set

ROOT = Path(__file__).parents[2]
TRAIN = ROOT / "bundles/fss_ncov/configs/train.json"
OVERLAYS = ROOT / "configs/fss_ncov"
ONE_STEP = {"epochs": 1, "steps": 1, "batch_size": 2, "size": [48, 64], "patch": [48, 64], "initial_weights": ""}
AT_ONCE = {"pseudo_labels#start": 0}
NARROW = {"network_def#widths": [8] * 4, "network_def#blocks": [1] * 4, "network_def#decoder": [8] * 4}


@pytest.fixture(scope="module")
def data_set(tmp_path_factory):
    return write_data_set(tmp_path_factory.mktemp("data"), cases=3, unlabelled=1, shape=(6, 96, 96))


@pytest.fixture(scope="module")
def workflow(data_set, tmp_path_factory):
    def build(*overlays, **settings):
        return create_workflow(
            config_file=[str(TRAIN), *(str(OVERLAYS / f"{name}.json") for name in overlays)],
            workflow_name="lungseg_monai.bundle.Workflow",
            workflow_type="train",
            logging_file=False,
            dataset_dir=str(data_set),
            cache_dir=str(data_set.parent / "episode-cache"),
            output_dir=str(tmp_path_factory.mktemp("run")),
            **{"device": "cpu", **ONE_STEP, **settings},
        )

    return build


@pytest.fixture(scope="module")
def slices(workflow):
    return workflow(**TINY | ONE_STEP).trainer.data_loader.dataset.slices


def test_episodes_depend_on_the_seed_and_the_epoch_but_not_on_the_workers(slices):
    episodes = Episodes(slices, dict.fromkeys(CLASSES, 1), ways=2)

    def epoch(workers=0, seed=0, number=1):
        sampler = DrawSampler(episodes, 8, seed)
        sampler.set_epoch(number)
        loader = DataLoader(episodes, sampler=sampler, batch_size=2, num_workers=workers)
        return torch.cat([torch.cat([batch["image"], batch["label"]], dim=1) for batch in loader])

    first = epoch()
    assert torch.equal(first, epoch(workers=2)) and len(first.flatten(1).unique(dim=0)) == 8
    assert not torch.equal(first, epoch(seed=1)) and not torch.equal(first, epoch(number=2))


def test_an_episode_shows_one_class_in_two_patients(slices):
    known = {(source := slices.read(at)).image.tobytes(): source for at in range(len(slices))}
    episodes = Episodes(slices, {"one_label": 1}, same_patient=0, absent=0, rough=0)
    for index in range(20):
        episode = episodes[index]
        query, support = (known[plane.numpy().tobytes()] for plane in episode["image"][:2])
        shown, wanted = episode["image"][2].numpy() == 255, episode["label"][0].numpy() == 1
        assert query.patient != support.patient and shown.any() and wanted.any()
        assert any(
            np.array_equal(shown, np.isin(support.label, values))
            and np.array_equal(wanted, np.isin(query.label, values))
            for values in ([1], [2], [1, 2])
        )


@pytest.mark.parametrize("kind", CLASSES)
def test_a_class_is_the_same_in_the_same_slice(slices, kind):
    source = max(map(slices.read, range(len(slices))), key=lambda at: np.count_nonzero(at.label))
    drawn = [CLASSES[kind](source, source, np.random.default_rng(seed)) for seed in range(20)]
    assert all(np.array_equal(*masks) for masks in drawn) and any(shown.any() for shown, _ in drawn)


@pytest.mark.parametrize(("shown", "query"), [([1, 1], [1, 2]), ([1, 2], [UNKNOWN_CLASS] * 2)])
def test_a_label_that_cannot_be_told_apart_means_the_whole_foreground(shown, query):
    support, query = (Slice(np.zeros(2), np.array(label), np.zeros(2), "") for label in (shown, query))
    assert CLASSES["one_label"](support, query, np.random.default_rng(0))[1].all()


def test_an_unknown_kind_of_class_is_refused(slices):
    with pytest.raises(InputError, match="give weights to foreground"):
        Episodes(slices, {"lung": 1})


def test_the_embedding_loss_pulls_and_pushes():
    mask = (torch.arange(8) < 2).float().expand(1, 1, 8, 8)
    loss, apart = ManifoldEmbeddingLoss(margin=0.5, samples=400), torch.cat([mask, 1 - mask], dim=1)
    assert loss(apart, mask) == pytest.approx(0, abs=1e-6)
    assert loss(torch.ones_like(apart), mask) == pytest.approx(0.25, abs=0.02)  # half the pairs lack the margin
    assert loss(apart, torch.zeros_like(mask)) > 0.2


def test_the_embedding_loss_pairs_the_features_of_different_slices():
    mask = (torch.arange(8) < 4).float().expand(1, 1, 8, 8)
    loss, apart = ManifoldEmbeddingLoss(margin=0.5, samples=400), torch.cat([mask, 1 - mask], dim=1)
    masks = torch.cat([mask, mask])
    assert loss(torch.cat([apart, apart]), masks) == pytest.approx(0, abs=1e-6)
    # Each slice keeps its own classes apart, but the two disagree: half of all pairs cost 1 or the margin.
    assert loss(torch.cat([apart, apart.flip(1)]), masks) == pytest.approx(0.375, abs=0.02)


def takes_a_step(workflow):
    trainer = workflow.trainer
    before = trainer.network.head.weight.clone()
    workflow.run()
    assert not torch.equal(before, trainer.network.head.weight)
    return trainer


def traits(trainer):
    network, kinds = trainer.network, {type(module) for module in trainer.network.modules()}
    sac = getattr(network.segmenter.context, "sac", None)
    return {
        "stages": network.stages,
        "interaction": "rr" if RR in kinds else "segse" if network.gated else "recombination",
        "sac": sac and any("kernel" in name for name, _ in sac.named_parameters()),
        "mpp": MPP in kinds,
        "skips": [any(block.joins for block in path.decoder) for path in (network.conditioner, network.segmenter)],
        "res2net": Res2Block in kinds,
        "unlabelled": trainer.pseudo_labels is not None,
        "recipe": (type(trainer.optimizer).__name__, trainer.rates[0], trainer.state.anneal),
    }


PLACES, KINDS = [[0, 1, 2, 3], [4], [5, 6, 7, 8], list(range(9))], ["segse", "recombination", "rr"]
PAPER = {"stages": PLACES[3], "interaction": "rr", "sac": True, "mpp": True, "skips": [False, False], "res2net": True}
PAPER |= {"unlabelled": True, "recipe": ("SGD", 0.001, False)}
CHANGES = {f"blk_{at + 1}": {"stages": PLACES[at // 3], "interaction": KINDS[at % 3]} for at in range(12)} | {
    "ablation_budget": {"recipe": ("AdamW", 0.0005, True)},
    "atrous_sac": {"sac": False},
    "no_mpp": {"mpp": False},
    "no_sac": {"sac": None},
    "no_unlabelled": {"unlabelled": False},
    "resnet34": {"res2net": False},
    "skips_both": {"skips": [True, True]},
    "skips_conditioner": {"skips": [True, False]},
    "skips_segmenter": {"skips": [False, True]},
    "small": {"res2net": False, "recipe": ("AdamW", 0.005, True)},
}


@pytest.mark.parametrize("name", sorted({path.stem for path in OVERLAYS.glob("*.json")} - {"paper", "no_pretraining"}))
def test_each_overlay_makes_its_change_alone_and_takes_a_step(workflow, name):
    undone = ["blk_1"] * (name == "blk_12")  # which is the paper's own choice
    trainer = takes_a_step(workflow("paper", *undone, name, **NARROW, **{"train#handlers": []}))
    assert traits(trainer) == PAPER | CHANGES[name]
    assert all(weight.grad is not None for weight in trainer.network.parameters())  # or torchrun would stop


@pytest.mark.parametrize(
    ("name", "weights"),
    [("paper", "timm/res2net50_26w_4s.in1k"), ("resnet34", "timm/resnet34.a1_in1k"), ("no_pretraining", None)],
)
def test_the_overlays_name_the_encoders_weights(name, weights):
    files = [TRAIN, OVERLAYS / "paper.json", OVERLAYS / f"{name}.json"]
    assert Workflow(files, logging_file=False).parser.get_parsed_content("network#weights") == weights


def test_the_papers_full_size_model_takes_a_step_with_none_of_our_aids(workflow):
    trainer = takes_a_step(workflow("paper", **{"train#handlers": []}))
    assert traits(trainer) == PAPER
    assert trainer.network.segmenter.channels == [256, 512, 1024, 2048, 512, 512, 256, 128, 64]
    assert not (trainer.clip_norm or trainer.weak.transforms or trainer.strong.transforms)
    assert (trainer.loss_function.embedding_weight, trainer.loss_function.entropy_weight) == (0.5, 0)


def test_the_papers_run_keeps_its_last_weights_and_a_labelled_episode_in_each_batch(workflow):
    rounds = {"pseudo_labels#interval": 1, "pseudo_labels#count": 6, "train#handlers": []}
    trainer = takes_a_step(workflow("paper", **NARROW, **AT_ONCE, **rounds, steps=3))
    assert torch.allclose(trainer.average.module.head.weight, trainer.network.head.weight, atol=1e-7, rtol=0)
    marked = {"image": torch.full((2, 3, 48, 64), -1.0), "label": torch.zeros(2, 3, 48, 64)}
    batches = [trainer.pseudo_labels.extend(marked, trainer, np.random.default_rng(seed)) for seed in range(60)]
    assert {int((batch["image"][:, 0, 0, 0] < 0).sum()) for batch in batches} == {1, 2}


def test_the_papers_scheme_labels_slices_and_leaves_a_bundle_that_runs(workflow, data_set):
    run = workflow("paper", **NARROW, **AT_ONCE, steps=3, **{"pseudo_labels#interval": 1, "pseudo_labels#count": 2})
    assert len(takes_a_step(run).pseudo_labels.labels) >= 4
    image = min((data_set / "images").iterdir())
    supports = [{"mask": data_set / "labels" / image.name}]
    case = Bundle(Path(run.parser["output_dir"]), "cpu").run({"image": image, "supports": supports})
    assert set(np.unique(case["mask"])) == {0, 1, 2}


def test_the_default_config_learns_from_unlabelled_queries_and_validates_each_class(workflow):
    trainer = takes_a_step(workflow(**TINY | ONE_STEP | AT_ONCE))
    assert (len(trainer.state.output), len(trainer.state.output[0]["image"])) == (2 + 1, 2 + 2)
    assert {"val_dice", "val_dice_consolidation", "val_dice_lungs"} < trainer.state.metrics.keys()


def test_a_teacher_labels_the_unlabelled_slices_of_the_shipped_recipe(workflow):
    shipped = "$@bundle_root + '/models/model.pt'"
    run = workflow("../shipped/fss_ncov", teacher="infection", initial_weights=shipped)
    trainer = takes_a_step(run)
    predicted = trainer.data_loader.dataset.predicted
    labelled = [source for source in map(predicted.read, range(len(predicted))) if source.label.any()]
    assert labelled and all(source.lungs[source.label > 0].astype(bool).mean() > 0.9 for source in labelled)
