"""What users stored with 0.1.0 opens whole. See v1/README.md for how each file was made."""

import csv
import hashlib
import json
import lzma
import shutil
import tarfile
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from lungseg_monai.bundle.formats import read_metadata
from lungseg_monai.bundle.locate import find_bundle
from lungseg_monai.cli.main import main
from lungseg_monai.core.errors import InputError
from tests.data_sets import dice
from tests.label_app.serving import server

HERE = Path("/proc/self/cwd")
CHEST = HERE / "inputs" / "chest.nii.gz"
OTHER_PRECISION, OTHER_LUNGS = 0.95, 0.8
"""The least Dice with a stored mask: on any CPU, and where a newer shipped lungs model may take part."""

pytestmark = pytest.mark.skipif(not HERE.exists(), reason="the stored paths need Linux's /proc")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("v1") / "stored.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def lungseg(*arguments):
    assert main(list(map(str, arguments))) == 0


def segment(*arguments, bundle="bundles/infection", output="new"):
    lungseg("segment", *arguments, "-o", output, "--bundle", HERE / bundle, "--lungs-bundle", HERE / "bundles/lungs")


def few_shot(bundle="bundles/fss_ncov", output="new"):
    lungseg("few-shot", CHEST, "--support", CHEST, HERE / "outlines.nii.gz", "-o", output, "--bundle", HERE / bundle)


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


def assert_like(mask, name, least=OTHER_PRECISION):
    old = voxels(f"masks/{name}.nii.gz")
    assert min(dice(mask == value, old == value) for value in np.unique(old)) >= least


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def weights(path):
    tensors = torch.load(path) if isinstance(path, str) else path
    return torch.cat([values.float().flatten() for name, values in sorted(tensors.items()) if values.ndim > 1])


def rows(folder):
    with Path(folder, "cohort.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


@pytest.mark.parametrize(
    ("bundle", "name"),
    [("bundles/infection", "infection"), ("infection.zip", "infection"), ("bundles/dbfnet", "dbfnet")],
)
def test_a_bundle_gives_its_masks_and_is_not_changed(bundle, name):
    before = contents("bundles")
    segment(CHEST, bundle=bundle)
    assert_like(voxels("new/chest/lungs.nii.gz"), "lungs")
    assert_like(voxels("new/chest/infection.nii.gz"), name)
    assert contents("bundles") == before


def test_a_bundle_gives_its_probabilities():
    segment(CHEST, "--probabilities")
    for name in ("probability_1_ground_glass.nii.gz", "probability_2_consolidation.nii.gz"):
        new, old = (voxels(Path(folder, "chest", name)) for folder in ("new", "segment"))
        assert abs(new - old).sum() < 0.1 * old.sum()


def test_a_few_shot_bundle_gives_its_mask():
    few_shot()
    assert_like(voxels("new/chest/mask.nii.gz"), "fss_ncov", OTHER_LUNGS)


def test_the_zip_passes_its_self_test():
    lungseg("verify", "infection.zip")


@pytest.mark.parametrize("name", ["infection", "lungs", "dbfnet", "fss_ncov"])
def test_a_bundle_is_packed_and_trained_further(name):
    lungseg("pack", f"bundles/{name}", "-o", "new.zip")
    lungseg("verify", "new.zip")
    quick = ["--epochs=1", "--steps=1", "--set=patch=[64,64]", "--set=batch_size=2", "--set=learning_rate=0.001"]
    lungseg("train", "scans", "-o", "new", "--from", f"bundles/{name}", *quick)
    old, new = weights(f"bundles/{name}/models/model.pt"), weights("new/models/model.pt")
    assert 0 < (new - old).norm() < 0.05 * old.norm()


@pytest.mark.parametrize(
    ("name", "needs", "gives"),
    [("lungs", [], "lungs"), ("dbfnet", ["lungs"], "infection"), ("fss_ncov", ["lungs", "supports"], "mask")],
)
def test_a_bundle_has_a_role(name, needs, gives):
    metadata = read_metadata(find_bundle(f"bundles/{name}"))
    assert (metadata["needs"], metadata["gives"]) == (needs, {gives: None})


def test_the_guard_names_the_line_of_the_stored_file():
    path = Path("bundles/infection/configs/train.json")
    text = path.read_text()
    line = text[: text.index("/logs")].count("\n") + 1
    path.write_text(text.replace("/logs", "/../logs"))
    with pytest.raises(InputError, match=f"configs/train.json, line {line}: log_dir"):
        find_bundle("bundles/infection")


@pytest.mark.parametrize(("source", "output"), [("bundles/lungs", None), ("infection.zip", "unpacked")])
def test_an_upgraded_bundle_runs_under_monais_commands(monai_bundle, source, output):
    root, name = Path(output or source), Path(source).stem
    lungseg("upgrade", source, *(["-o", output] if output else []))
    assert (root / "models/model.pt").read_bytes() == Path(f"bundles/{name}/models/model.pt").read_bytes()
    assert "ResNetUNet" not in (root / "configs/train.json").read_text()
    lungseg("verify", root) if output else lungseg("pack", root, "-o", "new.zip")
    monai_bundle("run", "inference", config_file=root / "configs/inference.json", dataset_dir=CHEST)
    assert_like(voxels(f"out/chest/{name}.nii.gz"), name, OTHER_LUNGS)
    quick = {"epochs": 1, "steps": 1, "patch": [64, 64], "learning_rate": 0.001}
    monai_bundle("run", "training", config_file=root / "configs/train.json", dataset_dir="scans", **quick)
    old, new = weights(f"{root}/models/model.pt"), weights(f"runs/{name}/models/model.pt")
    assert 0 < (new - old).norm() < 0.05 * old.norm()
    before = contents(root)
    lungseg("upgrade", root)
    assert contents(root) == before


def test_overlays_are_upgraded_in_a_bundle_and_alone():
    old = "lungseg_monai.training.foreground_loss.ForegroundLoss"
    Path("bundles/lungs/configs/mine.json").write_text(json.dumps({"loss": {"_target_": old}}))
    Path("mine.yaml").write_text(f"# my loss\nloss#_target_: {old}\n")
    stored = contents("bundles/lungs/configs")
    lungseg("upgrade", find_bundle("bundles/lungs"))
    lungseg("upgrade", "mine.yaml")
    new = "lungseg_monai.training.ForegroundLoss"
    assert json.loads(Path("bundles/lungs/configs/mine.json").read_text()) == {"loss": {"_target_": new}}
    assert Path("mine.yaml").read_text() == f"# my loss\nloss#_target_: {new}\n"
    assert old in Path("mine.yaml.format-1").read_text()
    assert sorted(contents("bundles/lungs/configs.format-1").values()) == sorted(stored.values())


@pytest.mark.parametrize("version", [1, 2])
def test_a_killed_run_goes_on_to_the_weights_of_an_unbroken_one(version):
    checkpoint = Path("resume/killed/unfinished/bundle/checkpoint.pt")
    halfway = weights(torch.load(checkpoint)["average"])
    if version == 2:
        checkpoint.write_bytes(lzma.decompress((Path(__file__).with_name("v2") / "checkpoint.pt.xz").read_bytes()))
    assert torch.load(checkpoint)["format"] == version
    steps = []
    with register_optimizer_step_post_hook(lambda *_: steps.append(1)):
        lungseg(*json.loads(Path("resume/command.json").read_bytes()))
    assert len(steps) == 6  # Starting again would end with the same weights, but in twelve.
    resumed, unbroken = weights("resume/killed/models/model.pt"), weights("resume/unbroken.pt")
    assert (resumed - unbroken).norm() < 0.05 * (halfway - unbroken).norm()


@pytest.mark.parametrize(("folder", "cases"), [("segment", {"chest", "series"}), ("few-shot", {"chest"})])
def test_an_output_folder_takes_a_new_case_and_keeps_its_own(folder, cases):
    before, files = rows(folder), [contents(Path(folder, case)) for case in cases]
    segment("scans/images/case-0.nii.gz", output=folder)
    after = rows(folder)
    assert after.keys() == cases | {"case-0"}
    for case in cases:
        assert {column: after[case][column] for column in before[case]} == before[case]
    assert [contents(Path(folder, case)) for case in cases] == files
    assert not list(Path(folder).glob("edited-*"))


def test_an_output_folder_knows_its_cases_when_they_are_run_again():
    segment(CHEST, HERE / "inputs" / "series", "--probabilities", "--uncertainty", output="segment")
    few_shot(output="few-shot")
    assert (rows("segment").keys(), rows("few-shot").keys()) == ({"chest", "series"}, {"chest"})
    assert not list(Path().rglob("edited-*"))
    assert_like(voxels("segment/chest/infection.nii.gz"), "infection")


def test_a_stored_mask_that_was_corrected_is_taken_up():
    image = nibabel.load(mask := "segment/chest/infection.nii.gz")
    nibabel.Nifti1Image(np.zeros(image.shape, np.int16), image.affine).to_filename(mask)
    segment(CHEST, output="segment")
    assert (rows("segment")["chest"]["infection_ml"], rows("segment")["chest"]["infection_origin"]) == ("0.0", "edit")
    assert (
        rows("segment")["series"]["patient_key"]
        and 'href="series/report.html"' in Path("segment/index.html").read_text()
    )


def test_reports_compare_with_each_other_and_with_a_new_one(capsys):
    segment(HERE / "inputs" / "series")
    reports = {case: json.loads(Path(case, "report.json").read_bytes()) for case in ("segment/chest", "segment/series")}
    capsys.readouterr()
    for before, after in (("segment/chest", "segment/series"), ("segment/series", "new/series")):
        lungseg("compare", before, after, "--json")
        comparison = json.loads(capsys.readouterr().out)
        assert reports[before]["infection_ml"] in [change["before"] for change in comparison["changes"]]
    assert comparison["days"] == 0


def test_a_monai_label_folder_keeps_its_labels_and_its_trained_model(tmp_path):
    labels = contents("studies/labels")
    (note,) = Path("studies/lungseg-models/.server").glob("*/training.json")
    stats = json.loads(note.read_bytes())
    (trained,) = Path("studies/lungseg-models").glob("mine-????????/models/model.pt")
    sha256 = hashlib.sha256(trained.read_bytes()).hexdigest()
    shutil.copytree("bundles/infection", "mine")
    with server(tmp_path / "studies", tmp_path, "--bundle", tmp_path / "mine") as slicer:
        objects = slicer.client.datastore()["objects"]
        tags = {image: set(entry["labels"]) for image, entry in objects.items()}
        assert tags == {"chest": {"final", "final-lungs", "final-infection"}, "other": {"original"}}
        assert slicer.client.info()["train_stats"]["mine"]["dice_after"] == stats["dice_after"]
        mask, _, answer = slicer.infer("mine", "chest")
        assert answer["sha256"] == sha256
        assert_like(mask, "label", OTHER_LUNGS)
        assert slicer.call("POST", "/activelearning/least_sure").json()["id"] == "other"
        slicer.call("POST", "/train/mine?run_sync=true", json={"max_epochs": 1, "steps": 1}).raise_for_status()
        assert slicer.infer("mine", "chest")[2]["sha256"] != sha256
    assert contents("studies/labels") == labels
