"""What MONAI's Python interface expects of a bundle, and whose weights a copied bundle uses."""

import doctest
import json
import shutil
import sys

import monai.bundle
import pytest
import torch
from monai.bundle import ConfigParser, ConfigWorkflow

from lungseg_monai.bundle import Workflow
from lungseg_monai.bundle.locate import SHIPPED, read_metadata
from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.read import read_scan
from tests.data_sets import TINY

pytestmark = pytest.mark.usefixtures("monai_bundle")
SMALL = {name: value for name, value in TINY.items() if "#" not in name} | {"epochs": 1, "steps": 1}
UNET = {"_target_": "BasicUNet", "spatial_dims": 2, "out_channels": "$len(@labels) + 1", "features": [4] * 6}


@pytest.mark.parametrize("kind", ["train", "inference"])
def test_check_properties(bundle, kind):
    workflow = ConfigWorkflow(str(bundle / f"configs/{kind}.json"), workflow_type=kind)
    workflow.initialize()
    assert workflow.check_properties() == []


@pytest.mark.parametrize("kind", ["train", "inference"])
def test_a_plain_parser_builds_the_network_but_runs_no_random_weights(bundle, kind):
    parser = ConfigParser()
    parser.read_config(bundle / f"configs/{kind}.json")
    network = parser.get_parsed_content("network").eval()
    image = torch.rand(1, read_metadata(bundle)["network_data_format"]["inputs"]["image"]["num_channels"], 32, 32)
    with pytest.raises(InputError, match="bundle_root: is not known"):
        network(image)
    network.load_state_dict(torch.load(bundle / "models/model.pt"))
    parser["bundle_root"] = str(bundle)
    assert torch.equal(network(image), parser.get_parsed_content("network").eval()(image))


def test_the_network_is_defined_once(bundle):
    name = json.loads((bundle / "configs/inference.json").read_text())["network_def"]["_target_"]
    assert [path.name for path in (bundle / "configs").iterdir() if name in path.read_text()] == ["inference.json"]


@pytest.fixture
def blind(tmp_path):
    """A copy of `lungs`, with the same metadata, whose weights find nothing."""
    root = shutil.copytree(SHIPPED / "lungs", tmp_path / "elsewhere/lungs")
    weights = torch.load(root / "models/model.pt")
    weights["head.bias"][0] = 1000
    torch.save(weights, root / "models/model.pt")
    return root


@pytest.mark.parametrize("way", ["command", "python"])
def test_a_copy_runs_its_own_weights_after_the_original_has_run(monai_bundle, blind, data_set, tmp_path, way):
    path, found = min((data_set / "images").iterdir()), []
    for root in (SHIPPED / "lungs", blind, SHIPPED / "lungs"):
        options = {"config_file": str(root / "configs/inference.json"), "dataset_dir": str(path)}
        monai_bundle("run", **options) if way == "command" else monai.bundle.run(**options)
        found.append(read_mask(next(tmp_path.glob("out/*/lungs.nii.gz")), read_scan(path)).any())
    assert found == [True, False, True]


def test_a_copy_that_is_built_before_it_runs_takes_no_other_weights(blind, data_set):
    monai.bundle.run(config_file=str(SHIPPED / "lungs/configs/inference.json"), dataset_dir=str(data_set / "images"))
    workflow = ConfigWorkflow(str(blind / "configs/inference.json"), workflow_type="infer", dataset_dir=str(data_set))
    workflow.initialize()
    with pytest.raises(InputError, match="bundle_root: is not known"):
        workflow.evaluator.network(torch.zeros(1, 1, 32, 32))


def test_monais_own_workflow_trains_a_bundle_that_it_loads(data_set):
    config = str(SHIPPED / "infection/configs/train.json")
    monai.bundle.run(config_file=config, dataset_dir=str(data_set), output_dir="mine", **TINY | {"initial_weights": ""})
    assert monai.bundle.load("mine", bundle_dir=".").head.in_channels == 4


def test_a_replaced_network_is_saved_or_refused_at_once(monai_bundle, data_set, tmp_path):
    (tmp_path / "unet.json").write_text(json.dumps(SMALL | {"network_def": UNET, "dataset_dir": str(data_set)}))
    files = [str(SHIPPED / "lungs/configs/train.json"), "unet.json"]
    with pytest.raises(RuntimeError) as caught:
        monai.bundle.run(config_file=files, output_dir="mine")
    assert "workflow_name" in str(caught.value.__cause__) and not (tmp_path / "mine/checkpoint.pt").exists()
    monai_bundle("run", config_file=files, output_dir="mine")
    assert json.loads((tmp_path / "mine/configs/inference.json").read_text())["network_def"] == UNET
    monai_bundle("run", config_file="mine/configs/train.json", dataset_dir=data_set, epochs=1, steps=1, patch=[32, 32])
    assert isinstance(monai.bundle.load("lungs", bundle_dir="runs"), monai.networks.nets.BasicUNet)


def test_our_workflow_keeps_a_bundle_without_code_off_the_import_path(blind):
    before = list(sys.path)
    workflow = Workflow(blind / "configs/inference.json", run=[{"_target_": lambda: list(sys.path)}])
    workflow.initialize()
    assert workflow.run() == [before] and sys.path == before


def test_training_carries_scripts_and_follows_no_link_out(monai_bundle, blind, data_set, tmp_path):
    (blind / "scripts").mkdir()
    (blind / "scripts/mine.py").write_text("WIDTH = 8\n")
    (tmp_path / "small.json").write_text(json.dumps(SMALL | {"dataset_dir": str(data_set)}))
    files = [str(blind / "configs/train.json"), "small.json"]
    monai_bundle("run", config_file=files, output_dir="first")
    assert (tmp_path / "first/scripts/mine.py").read_text() == "WIDTH = 8\n"
    (blind / "configs/notes.txt").symlink_to(tmp_path / "small.json")
    with pytest.raises(SystemExit, match="configs/notes.txt is a link to a file outside"):
        monai_bundle("run", config_file=files, output_dir="second")
    assert not (tmp_path / "second/configs").exists()


@pytest.mark.parametrize(
    ("config", "options", "cause"),
    [
        ("inference", {}, "nothing to segment"),
        ("inference", {"dataset_dir": "absent"}, "absent"),
        ("inference", {"weights": "absent.pt"}, "no such weights file"),
        ("train", {}, "no labelled cases"),
        ("train", {"dataset_dir": "absent"}, "absent"),
    ],
)
def test_bad_input_ends_monais_command_in_one_line(monai_bundle, config, options, cause):
    with pytest.raises(SystemExit, match=f"^lungseg: .*{cause}"):
        monai_bundle("run", config_file=SHIPPED / f"lungs/configs/{config}.json", **options)


def test_the_workflows_example():
    outcome = doctest.testmod(sys.modules[Workflow.__module__])
    assert outcome.attempted and not outcome.failed
