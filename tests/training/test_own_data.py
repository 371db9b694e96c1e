import json
import shutil

import numpy as np
import pytest

from lungseg_monai.bundle.loaded import open_bundle
from lungseg_monai.cli.main import main
from lungseg_monai.scans.synthetic import synthetic_chest
from lungseg_monai.training.card import verdict
from tests.data_sets import save, write_data_set

QUICK = ["--epochs", "1", "--steps", "2", "--set", "size=[64,80]", "--set", "patch=[48,48]", "--set", "batch_size=2"]


def train(data, output, *options):
    return main(["train", str(data), "-o", str(output), *QUICK, *options])


def test_two_scans_give_a_whole_bundle_that_names_neither(tmp_path):
    data, bundle = write_data_set(tmp_path / "data", unlabelled=1), tmp_path / "mine"
    assert train(data, bundle, "--tune", "2") == 0
    card = (bundle / "docs" / "README.md").read_text()
    assert "| This model | Started from |" in card and "| consolidation | Dice | 0." in card and "2 trials" in card
    assert "the one it started from: Dice 0." in card
    assert {path.name for path in bundle.iterdir()} == {"configs", "docs", "logs", "models", "LICENSE"}
    for file in filter(lambda path: path.is_file(), bundle.rglob("*")):
        assert b"secret-name" not in file.read_bytes() and str(tmp_path).encode() not in file.read_bytes()
    assert main(["segment", str(data / "unlabelled"), "-o", str(tmp_path / "out"), "--bundle", str(bundle)]) == 0
    report = json.loads(next((tmp_path / "out").glob("*/report.json")).read_text())
    assert report["models"]["infection"]["version"].endswith("+retrained")

    weights = (bundle / "models" / "model.pt").read_bytes()
    assert train(data, bundle) == 1
    assert (bundle / "models" / "model.pt").read_bytes() == weights


@pytest.mark.parametrize("value", [1, 255])
def test_masks_of_one_value_make_a_model_that_claims_no_classes(tmp_path, value):
    data = write_data_set(tmp_path / "data", relabel=lambda infection: (infection > 0) * np.uint8(value))
    assert train(data, tmp_path / "mine") == 0
    assert open_bundle(tmp_path / "mine").labels == {1: "infection"}


def test_names_that_look_like_config_syntax_stay_text(tmp_path):
    data = write_data_set(tmp_path / "ward #1")
    (data / "patients.csv").write_text("name,patient\nsecret-name-0,$1/0\nsecret-name-1,@nobody\n")
    assert train(data, tmp_path / "model #2", "--labels", "haze", "dense") == 0
    assert open_bundle(tmp_path / "model #2").labels == {1: "haze", 2: "dense"}


def test_lungs_train_from_nothing(tmp_path):
    assert train(write_data_set(tmp_path / "data"), tmp_path / "mine", "--from", "lungs", "--scratch") == 0
    card = (tmp_path / "mine" / "docs" / "README.md").read_text()
    assert "random weights" in card and "Started from" not in card
    assert "non-commercial" not in (tmp_path / "mine" / "LICENSE").read_text()


def test_a_retrained_lungs_model_is_the_one_that_segment_uses(tmp_path):
    data = write_data_set(tmp_path / "data", unlabelled=1)
    assert main(["train", str(data), "-o", str(tmp_path / "mine"), "--from", "lungs", "--epochs=1", "--steps=1"]) == 0
    segment = ["segment", str(data / "unlabelled"), "-o", str(tmp_path / "out")]
    assert main(segment) == 0 and main([*segment, "--lungs-bundle", str(tmp_path / "mine")]) == 0
    report = json.loads(next((tmp_path / "out").glob("*/report.json")).read_text())
    assert report["models"]["lungs"]["version"].endswith("+retrained")
    assert main([*segment, "--lungs-bundle", "infection"]) == 1


def test_every_fault_is_reported_at_once(tmp_path, capsys):
    data = write_data_set(tmp_path / "data", cases=4)
    chest, other = synthetic_chest(shape=(8, 96, 96)), synthetic_chest(shape=(6, 96, 96))
    (data / "labels" / "secret-name-0.nii.gz").unlink()
    save(other.infection, other.scan.grid, data / "labels" / "secret-name-1.nii.gz")
    save(chest.infection * 7, chest.scan.grid, data / "labels" / "secret-name-2.nii.gz")
    save(chest.scan.hu + 1024, chest.scan.grid, data / "images" / "secret-name-3.nii.gz")
    assert train(data, tmp_path / "mine") == 1
    message = capsys.readouterr().err
    assert all(f"secret-name-{number}" in message for number in range(4))
    assert all(cause in message for cause in ("same name", "another grid", "[7, 14]", "--rescale"))
    assert not (tmp_path / "mine").exists()


def test_a_misspelt_setting_is_refused(tmp_path, capsys):
    assert train(tmp_path, tmp_path / "mine", "--set", "learning_rat=1") == 1
    assert "learning_rat: is no setting" in capsys.readouterr().err


@pytest.mark.parametrize("source", ["infection", "fss_ncov"])
def test_nnunets_ignore_label_is_no_class(tmp_path, source):
    def sparse(infection):
        label = (infection > 0).astype(np.uint8)
        label[::2] = 2
        return label

    data = write_data_set(tmp_path / "data", relabel=sparse)
    (data / "dataset.json").write_text('{"labels": {"background": 0, "infection": 1, "ignore": 2}}')
    assert train(data, tmp_path / "mine", "--from", source, "--minutes", "0.8") == 0
    assert "Classes: 1 infection." in (tmp_path / "mine/docs/README.md").read_text()


@pytest.mark.parametrize("lungs", ["given", "found"])
def test_a_class_outside_the_lungs_is_refused(tmp_path, capsys, lungs):
    def with_skin(infection):
        label = infection.copy()
        label[:, :8] = 3
        return label

    data = write_data_set(tmp_path / "data", relabel=with_skin)
    if lungs == "found":
        shutil.rmtree(data / "lungs")
    assert train(data, tmp_path / "mine", "--labels", "haze", "dense", "skin") == 1
    message = capsys.readouterr().err
    assert "skin (3): only 0% of it lies in the lungs" in message and "haze" not in message


@pytest.mark.parametrize(("dice", "word"), [(0.61, "WORSE than"), (0.7, "the same as"), (0.8, "better than")])
def test_the_verdict(tmp_path, dice, word):
    for name, mean in {"new": dice, "old": 0.7}.items():
        (tmp_path / name).write_text(f"label,figure,mean,patients\ninfection,dice,{mean},1\nhaze,dice,0.1,1\n")
    assert f"{word} the one it started from: Dice {dice:.3f} against 0.700" in verdict(
        tmp_path / "new", tmp_path / "old"
    )
