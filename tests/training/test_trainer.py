import json
import shutil
import subprocess

import nibabel
import numpy as np
import pytest
import torch
from ignite.engine import Events
from monai.bundle import ConfigWorkflow
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lungseg_monai.bundle.loaded import open_bundle
from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.bundle.workflow import run_config
from lungseg_monai.core.errors import InputError
from lungseg_monai.networks.resnet_unet import ResNetUNet
from lungseg_monai.scans.masks import IGNORED
from lungseg_monai.training import targets
from lungseg_monai.training.dbf_loss import TverskyFocalLoss
from lungseg_monai.training.losses import ForegroundLoss
from lungseg_monai.training.pseudo_labels import TeacherLabels
from lungseg_monai.training.start import start_from
from lungseg_monai.transforms.warp import RandWarpBatchd
from tests.data_sets import TINY, TORCHRUN, write_data_set

BUNDLE = SHIPPED / "infection"
SCHEMES = {
    "teacher": {"_target_": "lungseg_monai.training.TeacherLabels", "count": 2},
    "progressive": {"_target_": "lungseg_monai.training.ProgressiveLabels", "count": 2, "interval": 1},
}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    return TINY | {
        "dataset_dir": str(write_data_set(folder / "data", unlabelled=1)),
        "cache_dir": str(folder / "cache"),
    }


def scheme(name):
    return {"pseudo_labels": SCHEMES[name] | {"dataset": "@unlabelled", "start": 0.0}}


def train(settings, output, **changes):
    run_config(BUNDLE, ["train"], settings | changes | {"output_dir": str(output)}, engine="train#trainer")
    return torch.load(output / "models" / "model.pt")


def trainer_of(settings, output, **changes):
    settings = settings | changes | {"output_dir": str(output), "bundle_root": str(BUNDLE)}
    workflow = ConfigWorkflow(
        str(BUNDLE / "configs" / "train.json"), logging_file=False, workflow_type=None, **settings
    )
    workflow.parser["run"] = "@train#trainer"
    workflow.initialize()
    return workflow.run()[0]


def killed(settings, output, **changes):
    def kill():
        raise KeyboardInterrupt

    trainer = trainer_of(settings, output, **changes)
    trainer.add_event_handler(Events.ITERATION_STARTED(once=5), kill)
    with pytest.raises(KeyboardInterrupt):
        trainer.run()


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("name", SCHEMES)
def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(settings, tmp_path, name):
    whole = train(settings, tmp_path / "whole", **scheme(name))
    killed(settings, tmp_path / "broken", **scheme(name))
    assert not (tmp_path / "broken" / "models").exists()
    resumed, steps = trainer_of(settings, tmp_path / "broken", **scheme(name)), []
    resumed.add_event_handler(Events.ITERATION_COMPLETED, lambda: steps.append(resumed.state.iteration))
    resumed.run()
    assert steps == [4, 5, 6]
    assert same(whole, torch.load(tmp_path / "broken" / "models" / "model.pt"))
    assert not same(whole, train(settings, tmp_path / "supervised", pseudo_labels=None))


def test_the_checkpoint_of_another_run_is_refused(settings, tmp_path):
    killed(settings, tmp_path)
    with pytest.raises(InputError, match="other data or settings"):
        train(settings, tmp_path, learning_rate=0.01)


def test_a_run_goes_on_with_a_copy_of_its_data_but_not_with_an_edited_one(settings, tmp_path):
    killed(settings, tmp_path / "run")
    copy = shutil.copytree(settings["dataset_dir"], tmp_path / "copy", copy_function=shutil.copyfile)
    edited = shutil.copytree(copy, tmp_path / "edited")
    for path in (edited / "labels").glob("*.nii.gz"):
        label = nibabel.load(path)
        nibabel.save(nibabel.Nifti1Image(np.asarray(label.dataobj)[::-1], label.affine), path)
    with pytest.raises(InputError, match="other data or settings"):
        train(settings, tmp_path / "run", dataset_dir=str(edited))
    assert same(train(settings, tmp_path / "whole"), train(settings, tmp_path / "run", dataset_dir=str(copy)))


def test_loader_workers_change_nothing(settings, tmp_path):
    unpicklable = {"train#preprocessing": "$monai.transforms.Compose([@preprocessing, lambda case: case])"}
    assert same(train(settings, tmp_path / "none"), train(settings, tmp_path / "two", workers=2, **unpicklable))


def test_a_variance_too_large_for_half_precision_is_kept(settings, tmp_path):
    trainer = trainer_of(settings, tmp_path)
    trainer.network.encoder.bn1.running_var.fill_(1e9)
    trainer.run()
    assert 1e5 < open_bundle(tmp_path).parts["network"].encoder.bn1.running_var.max() < 1e9


def test_a_class_that_no_validation_slice_holds_gets_no_figure(settings, tmp_path):
    train(settings, tmp_path, label_map={"1": 2})
    figures = json.loads((tmp_path / "configs" / "metadata.json").read_text())["eval_metrics"]
    assert figures.keys() == {"loss", "val_dice", "val_dice_consolidation"}


def test_a_time_budget_ends_the_run_with_a_bundle_curves_and_overlays(settings, tmp_path):
    weights = train(settings, tmp_path, epochs=10**6, minutes=0.005)
    assert weights["head.weight"].dtype == torch.float16
    assert open_bundle(tmp_path).parts["network"].head.in_channels == 4
    tags = EventAccumulator(str(tmp_path / "logs")).Reload().Tags()
    assert {"loss", "val_dice", "learning_rate"} <= set(tags["scalars"]) and tags["images"]


@pytest.mark.gpu
def test_trains_on_a_gpu(settings, tmp_path):
    assert all(values.isfinite().all() for values in train(settings, tmp_path, device="cuda").values())


def test_unknown_class_gives_the_gradient_of_the_marginal_likelihood():
    logits = torch.randn(2, 3, 4, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    label = targets.soften(
        {"image": torch.zeros(1), "label": torch.full((2, 1, 4, 4), 255, dtype=torch.uint8)}, 3, "cpu"
    )
    ours = torch.nn.functional.cross_entropy(logits, targets.for_loss(logits, label["label"])[1])
    marginal = -logits.softmax(1)[:, 1:].sum(1).log().mean()
    assert torch.allclose(*(torch.autograd.grad(loss, logits)[0] for loss in (ours, marginal)), atol=1e-6)


def test_two_processes_end_with_equal_weights_and_one_bundle(settings, tmp_path):
    dump = f"$torch.save(@network.state_dict(), '{tmp_path}/rank' + str(@train#trainer.state.rank))"
    overlay = settings | scheme("progressive") | {"output_dir": str(tmp_path / "out"), "+finalize": [dump]}
    (tmp_path / "overlay.json").write_text(json.dumps(overlay))
    configs = [
        BUNDLE / "configs" / "train.json",
        BUNDLE / "configs" / "multi_gpu_train.json",
        tmp_path / "overlay.json",
    ]
    subprocess.run(
        [*TORCHRUN, "-m", "monai.bundle", "run", "training", "--config_file", str(list(map(str, configs)))],
        check=True,
        timeout=300,
    )
    first, second = (torch.load(tmp_path / f"rank{rank}") for rank in range(2))
    assert same({name: values for name, values in first.items() if name.endswith(("weight", "bias"))}, second)
    assert [path.name for path in (tmp_path / "out").rglob("*.pt")] == ["model.pt"]
    assert len(list((tmp_path / "out" / "logs").iterdir())) == 1


def test_binary_masks_teach_no_class(settings, tmp_path):
    train(settings, tmp_path / "first")
    start = settings | {"initial_weights": str(tmp_path / "first/models/model.pt")}
    weights = {}
    for value in (1, 255):
        data = write_data_set(tmp_path / f"data{value}", relabel=lambda mask, v=value: (mask > 0) * np.uint8(v))
        weights[value] = train(start, tmp_path / f"out{value}", dataset_dir=str(data))
    assert same(weights[1], weights[255])
    with pytest.raises(InputError, match="neither the training masks nor the initial weights"):
        train(settings, tmp_path / "scratch", dataset_dir=str(tmp_path / "data1"))


def test_ground_glass_alone_keeps_its_class_beside_a_case_with_consolidation(settings, tmp_path):
    data = write_data_set(tmp_path / "data")
    first, second = (
        {
            key: str(data / folder / name)
            for key, folder in [("image", "images"), ("label", "labels"), ("lungs", "lungs")]
        }
        for name in ("secret-name-0.nii.gz", "secret-name-1.nii.gz")
    )

    def values(*cases):
        dataset = trainer_of(settings, tmp_path / "out", **{"train#dataset#data": list(cases)}).data_loader.dataset
        return {value for index in range(dataset.starts[1]) for value in dataset[index]["label"].unique().tolist()}

    first["label_map"] = {"2": 1}
    settings = settings | {"initial_weights": str(tmp_path / "first/models/model.pt")}
    train(settings, tmp_path / "first", initial_weights=None)
    assert values(first) == {0, 255}
    assert values(first, second) == {0, 1}


@pytest.mark.parametrize("space", [(6, 8), (4, 6, 8)])
@pytest.mark.parametrize("loss", [ForegroundLoss(), TverskyFocalLoss()])
def test_no_loss_depends_on_what_is_predicted_where_the_label_is_ignored(space, loss):
    torch.manual_seed(0)
    label = torch.tensor([0, 1, 2, IGNORED, 255], dtype=torch.uint8)[torch.randint(5, (2, 1, *space))]
    soft = targets.soften({"image": torch.zeros(1), "label": label}, 3, "cpu")["label"]
    logits = torch.randn(2, 3, *space, requires_grad=True)
    ours = loss(*targets.for_loss(logits, soft))
    other = torch.where(label == IGNORED, torch.randn_like(logits), logits)
    assert ours == loss(*targets.for_loss(other, soft))
    assert torch.equal(torch.autograd.grad(ours, logits)[0].abs().sum(1, keepdim=True) == 0, label == IGNORED)


@pytest.mark.parametrize("seed", range(3))
def test_the_edge_of_an_ignored_region_is_not_warped_into_background(seed):
    label = torch.ones(2, 1, 64, 64, dtype=torch.uint8)
    label[..., ::4, :] = label[..., 1::4, :] = IGNORED
    batch = targets.soften({"image": label, "label": label}, 3, "cpu")
    soft = RandWarpBatchd([16, 16], shift=-0.2).set_random_state(seed)(batch)["label"]
    known = ~targets.ignored(soft)[:, 0]
    assert 0.4 < known.float().mean() < 0.6
    assert targets.for_loss(torch.zeros(2, 3, 16, 16), soft)[1][:, 1][known].min() > 0.999


def test_a_network_that_refers_to_other_settings_gives_a_bundle_that_loads(settings, tmp_path):
    network = {
        "width": 8,
        "stages": [8, "@width", "$2 * @width"],
        "network_def#widths": "@stages",
        "network_def#decoder": ["$@patch#0 // 4", "@batch_size", "$@width + len(@labels)"],
    }
    train(settings, tmp_path, **network)
    assert open_bundle(tmp_path).parts["network"].head.in_channels == 10
    saved = json.loads((tmp_path / "configs/inference.json").read_text())["network_def"]
    assert (saved["widths"], saved["decoder"][:2]) == ([8, 8, 16], [8, 2])


def test_a_shallower_network_starts_from_the_first_blocks_of_a_deeper_one():
    weights = SHIPPED / "infection/models/model.pt"
    given, network = torch.load(weights), start_from(ResNetUNet(blocks=[1, 1, 2]), str(weights))
    assert len(network.state_dict()) < len(given)
    assert all(torch.equal(values, given[name].to(values)) for name, values in network.state_dict().items())
    with pytest.raises(InputError, match="does not fit"):
        start_from(ResNetUNet(widths=[64, 128, 256, 8], blocks=[1] * 4, decoder=[96, 48, 24, 8]), str(weights))


def test_a_deeper_network_starts_with_the_results_of_a_shallower_one():
    shipped, image = open_bundle(BUNDLE).parts["network"].eval(), torch.rand(1, 1, 32, 32)
    deeper = start_from(ResNetUNet(blocks=[4, 5, 7]), str(BUNDLE / "models/model.pt")).eval()
    assert torch.allclose(deeper(image), shipped(image), atol=1e-4)


def test_a_run_that_began_with_the_deeper_network_of_an_earlier_release_ends_with_it(settings, tmp_path):
    earlier = settings | {"network_def#blocks": [2, 1, 3]}
    whole = train(earlier, tmp_path / "whole")
    killed(earlier, tmp_path / "broken")
    del earlier["network_def#blocks"]
    assert same(whole, train(earlier, tmp_path / "broken"))
    assert len(open_bundle(tmp_path / "broken").parts["network"].encoder.layer3) == 3


def test_convnext_teachers_label_in_turn(settings, tmp_path):
    network = {"_target_": "lungseg_monai.networks.ConvNeXtUNet", "widths": [8, 8, 8], "blocks": [1, 1, 1]}
    plain = {name: value for name, value in settings.items() if not name.startswith("network_def")}
    teachers = []
    for seed in (1, 2):
        train(plain, tmp_path / str(seed), network_def=network | {"magnify": 1.5}, seed=seed)
        teachers.append(open_bundle(tmp_path / str(seed)).parts["network"])
    trainer = trainer_of(settings, tmp_path / "student", amp=False)
    labels = TeacherLabels(trainer.pseudo_labels.dataset, count=2, start=0, teacher=teachers, temperature=1)
    for step in range(3):
        trainer.state.iteration = step
        batch = labels.extend(trainer.prepare(next(iter(trainer.data_loader))), trainer, np.random.default_rng(0))
        found = [teacher(batch["image"][-2:]) for teacher in teachers]
        assert not torch.allclose(*found, atol=0.01)
        assert torch.allclose(batch["label"][-2:, :2], found[step % 2].softmax(dim=1)[:, 1:], atol=1e-4)
