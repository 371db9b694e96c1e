"""What a bundle from elsewhere may hold. Every refused config here would do no more than make a file in tmp_path."""

import inspect
import json
import re
import shutil
import sys
from pathlib import Path
from pydoc import locate

import pytest

from lungseg_monai.bundle import Workflow, allowed
from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.bundle.locate import SHIPPED, find_bundle, shipped_names
from lungseg_monai.bundle.model import saved_settings
from lungseg_monai.core.errors import InputError

OVERLAYS = Path(__file__).parents[2] / "configs"
CODE = "$open('marker', 'w').close()"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def copy(name):
    return shutil.copytree(SHIPPED / name / "configs", Path("theirs/configs")).parent


def add(root, item, file="inference.json"):
    """Puts an item on a config's second line."""
    path = root / "configs" / file
    path.write_text(path.read_text().replace("{\n", "{\n" + item + ",\n", 1), encoding="utf-8")


def refusal(root):
    with pytest.raises(InputError) as caught:
        find_bundle(root)
    assert "--trust" in str(caught.value) and "\n" not in str(caught.value)
    assert find_bundle(root, trust=True) == root.resolve()
    return str(caught.value)


@pytest.mark.parametrize("name", shipped_names())
def test_a_copy_of_a_shipped_bundle_passes(name):
    assert find_bundle(copy(name)) == Path("theirs").resolve()


@pytest.mark.parametrize(
    "overlay", sorted(OVERLAYS.rglob("*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_what_an_overlay_leaves_in_a_trained_bundle_passes(overlay):
    few_shot = "fss" in overlay.relative_to(OVERLAYS).as_posix()
    paper = [OVERLAYS / "fss_ncov/paper.json"] if overlay.parent.name == "fss_ncov" and overlay.stem != "paper" else []
    paper += [OVERLAYS / "fss_ncov/small.json"] * len(paper)
    shipped = next((name for name in shipped_names() if overlay.stem.startswith(name)), "infection")
    shipped = "dbfnet" if overlay.stem == "ablation_budget" else shipped
    root = copy("fss_ncov" if few_shot else shipped if overlay.parent.name in ("shipped", "infection") else "dbfnet")
    workflow = Workflow([root / "configs/train.json", *paper, overlay], logging_file=False)
    part = workflow.parser.get_parsed_content
    saved = saved_settings(part("launch"), part("network_def"), part("model_settings"))
    path = root / "configs/inference.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | saved))
    assert find_bundle(root) == root.resolve()


@pytest.mark.parametrize(
    "item",
    [
        '"x": "$len(@labels) * 2 - 1 if not @amp else -0.5"',
        '"x": {"_target_": "monai.networks.nets.UNet", "_desc_": "See a/b.", "norm": ["group", {"num_groups": 4}]}',
        '"x": {"_target_": "Compose", "_requires_": "@network", "transforms": ["%preprocessing#transforms#0"]}',
        '"x": ["cuda:1", "1.5e-4", "épanchement pleural"]',
    ],
)
def test_harmless_additions_pass(item):
    root = copy("infection")
    add(root, item)
    assert find_bundle(root) == root.resolve()


def test_class_names_are_free_text_but_not_code():
    root = copy("infection")
    path = root / "configs/inference.json"
    original = path.read_text()
    path.write_text(original.replace("ground-glass", "GGO/crazy paving (>50%), Verdünnung"), encoding="utf-8")
    assert find_bundle(root) == root.resolve()
    path.write_text(original.replace("ground-glass", CODE))
    assert "would be evaluated" in refusal(root)


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (f'"x": "{CODE}"', "is Python"),
        ('"imports": ["$import json"]', "is Python"),
        ('"x": "$from json import loads"', "is Python"),
        ('"x": "$@network.__class__"', "is Python"),
        ('"x": "$@network.data.run()"', "is Python"),
        ('"x": "$torch.save(1, @output_dir)"', "is Python"),
        ('"x": "$len([1 for _ in @size])"', "is Python"),
        ('"x": "$(lambda: 1)()"', "is Python"),
        ('"x": "$1 # MONAI reads no comment here"', "is Python"),
        ('"x": "$@network(section=\'a\')"', "is Python"),
        ('"x": "$@cases(dataset_dir=\'a\')"', "is Python"),
        ('"x": "$@cases(section=\'@size\')"', "is Python"),
        ('"x": "$ｌｅｎ(@size)"', "is Python"),
        ('"x": "\\u0024open(1)"', "is Python"),
        (f'"x": {{"_target_": "Compose", "_requires_": ["{CODE}"]}}', "is Python"),
        (f'"x": {{"_target_": "Compose", "_disabled_": "{CODE}"}}', "is Python"),
        (f'"x": {{"_target_": "Compose", "_desc_": "{CODE}"}}', "would be evaluated"),
        ('"x": {"_target_": "builtins.print"}', "known to be safe"),
        ('"x": [[{"_target_": "Lambdad"}]]', "known to be safe"),
        ('"x": {"_target_": "SaveImaged"}', "known to be safe"),
        ('"x": {"_target_": "lungseg_monai.bundle.loaded.open_bundle"}', "known to be safe"),
        ('"x": {"_target_": "lungseg_monai.bundle.weights.torch.load"}', "known to be safe"),
        ('"x": {"_target_": "@weights"}', "known to be safe"),
        ('"x": {"_target_": ["Compose"]}', "known to be safe"),
        ('"x": {"\\u005ftarget_": "builtins.print"}', "known to be safe"),
        ('"x": {"_target_": "Compose", "_target_": "builtins.print"}', "twice"),
        ('"x": {"_target_": "builtins.print", "\\u005ftarget_": "Compose"}', "twice"),
        ('"x": {"_target_": "Compose", "_mode_": "debug"}', "not a plain name"),
        ('"x": {"_target_": "Compose", "_mode_": "callable"}', "not a plain name"),
        ('"x": {"_target_": "Compose", "_debug_": true}', "not a plain name"),
        ('"x": {"_target_": "FlexibleUNet", "pretrained": true}', "must have false"),
        ('"x": {"lungs_bundle": "another"}', "must have null"),
        ('"x": "%other.json#x"', "copies from outside"),
        ('"x": "$@model[\'a.b\']"', "is Python"),
        ('"x": "$@labels[\'a\']"', "is Python"),
        ('"x": {"_target_": "lungseg_monai.bundle.build_network", "pretrained": true}', "must have"),
        ('"x": {"_target_": "torch.utils.tensorboard.SummaryWriter"}', "must have"),
        ('"x": "%#x"', "copies from outside"),
        ('"x": "%labels"', "free text"),
        ('"x": "@labels#1"', "free text"),
        ('"x": "@_meta_#description"', "free text"),
        ('"network#path": "other"', "not a plain name"),
        ('"x": {"a::b": 1}', "not a plain name"),
        ('"+network": {"path": "other"}', "not a plain name"),
        ('"": {}', "not a plain name"),
        ('"_meta_": {}', "not the name of a setting"),
        ('"x": [{"image": "scan"}]', "scan of its own"),
        ('"x": "../scans"', "could be a path"),
        ('"x": "C:\\\\scans"', "could be a path"),
        ('"x": "é\\""', "backslash"),
        ('"x": ' + "[" * 40 + '"deep"' + "]" * 40, "too deeply"),
        ('"x": nothing', "not JSON"),
    ],
)
def test_an_item_is_refused_with_its_file_and_line(item, cause):
    root = copy("infection")
    add(root, item)
    assert re.match(rf"theirs: configs/inference.json, line 2: .*{cause}", refusal(root))


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("inference.json", '"lungs_bundle": null', '"lungs_bundle": "another"'),
        ("inference.json", '"bundle": "@lungs_bundle"', '"bundle": "@output_dir"'),
        ("inference.json", "/models/model.pt", "/models/other.pt"),
        ("inference.json", '"path": "@weights"', '"path": "other"'),
        ("inference.json", '"output_dir": "out"', '"output_dir": "runs/../.."'),
        ("inference.json", '"name": "infection"', '"name": "../infection"'),
        ("inference.json", '"dataset_dir": null', '"dataset_dir": "scans"'),
        ("train.json", "/checkpoint.pt", "/../notes.txt"),
        ("train.json", "$@bundle_root + '/models/model.pt'", "someone/weights"),
        ("train.json", '"_mode_": "callable"', '"_mode_": "debug"'),
        ("evaluate.json", '"output_dir": "@output_dir"', '"output_dir": "@bundle_root"'),
        ("multi_gpu_train.json", '"@device"', f'"{CODE}"'),
        ("metadata.json", '"First release"', f'"{CODE}"'),
        ("metadata.json", '"1.0.0": "First release"', '"_target_": "builtins.print"'),
        ("metadata.json", '"First release"', '"%other.json"'),
        ("logging.conf", "class=StreamHandler", "class=FileHandler"),
        ("logging.conf", "args=(sys.stdout,)", "args=(open('marker', 'w'),)"),
        ("logging.conf", "formatter=plain", "  formatter=plain"),
    ],
)
def test_a_changed_line_is_the_one_named(file, old, new):
    root = copy("infection")
    path = root / "configs" / file
    text = path.read_text()
    line = text[: text.index(old)].count("\n") + 1
    path.write_text(text.replace(old, new, 1), newline="\r\n")
    assert f"configs/{file}, line {line}: " in refusal(root)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("configs/inference.yaml", b"x: 1"),
        ("configs/Extra.JSON", b'{"x": "$import json"}'),
        ("configs/extra.json", b"[]"),
        ("configs/extra.json", b'{"x": "\xff"}'),
        ("configs/extra.json", b"[" * 100_000),
        ("configs/extra.json", b"{}" + b" " * 300_000),
    ],
    ids=range(6),
)
def test_other_files_that_monai_could_load_are_refused(name, content):
    root = copy("infection")
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_bytes(content)
    assert f"{name}, line 1: " in refusal(root)


@pytest.mark.parametrize(
    "name",
    [
        "nibabel.py",
        "scripts/__init__.py",
        "_rl_accel/fp_str/__init__.py",
        "cache/a/b/c/d.PYC",
        "a/b/c.cpython-311-x86_64-linux-gnu.so",
        "plug-1.dist-info",
    ],
)
def test_code_is_refused_at_any_depth(name):
    root = copy("infection")
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).touch()
    assert f"{name} is program code" in refusal(root)


def test_a_link_cannot_hide_code():
    root = copy("infection")
    (root / ".hidden").mkdir()
    (root / ".hidden/__init__.py").touch()
    assert find_bundle(root) == root.resolve()
    (root / "package").symlink_to(".hidden")
    assert "package is a link to a folder" in refusal(root)


def test_a_bundle_without_code_is_never_on_the_import_path(bundle):
    (bundle / "scripts").mkdir()
    before = list(sys.path)
    seen = Bundle(find_bundle(bundle), device="cpu", inferer={"_target_": lambda: list(sys.path)}).parts["inferer"]
    assert seen == sys.path == before


def test_code_runs_only_with_trust(bundle):
    path = bundle / "configs/inference.json"
    config = json.loads(path.read_text())
    config["inferer"]["_requires_"] = CODE
    path.write_text(json.dumps(config))
    refusal(bundle)
    assert not Path("marker").exists()
    Bundle(find_bundle(bundle, trust=True))
    assert Path("marker").exists()


@pytest.mark.parametrize("target", sorted(name for name in allowed.TARGETS if "." in name))
def test_a_listed_class_exists_and_its_path_arguments_are_fixed(target):
    found = locate(target)
    parts = [base.__init__ for base in found.__mro__[:-1]] if inspect.isclass(found) else [found]
    names = {name for part in parts for name in inspect.signature(part).parameters}
    paths = {
        name
        for name in names
        if re.search(r"(^|_)(path|dir|file|root|folder|bundle|inputs|pretrained)$|^weights$", name)
    }
    assert paths <= allowed.FIXED_ARGUMENTS.get(found.__name__, {}).keys()
