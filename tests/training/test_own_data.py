import json
import re
import shutil

import numpy as np
import pytest

from lungseg_monai.bundle.loaded import open_bundle
from lungseg_monai.cli.main import main
from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.synthetic import synthetic_chest
from lungseg_monai.training import own_data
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


def test_folds_hold_out_every_patient_once_and_outlive_a_kill(tmp_path, capsys, monkeypatch):
    data, bundle = write_data_set(tmp_path / "data", cases=3, shape=(6, 96, 96)), tmp_path / "mine"
    runs, run_config, killed_at = [], own_data.run_config, [2, 4]

    def watched(source, configs, settings, engine):
        if configs == ["train"]:
            runs.append([{at["patient"] for at in settings[f"{part}#dataset#data"]} for part in ("train", "validate")])
            if len(runs) in killed_at:
                raise InputError("killed")
        return run_config(source, configs, settings, engine=engine)

    monkeypatch.setattr(own_data, "run_config", watched)
    options = ["--from", "lungs", "--folds", "2"]
    assert train(data, bundle, *options) == 1
    assert train(data, bundle, *options, "--steps", "1") == 1  # other settings, so the first fold is trained again
    assert train(data, bundle, *options) == 0
    first, second, everyone = runs[0], runs[1], {f"secret-name-{number}" for number in range(3)}
    assert runs == [first, second, first, second, second, [everyone, set()]]
    assert first == second[::-1] and first[0] == everyone - first[1]

    card = (bundle / "docs" / "README.md").read_text()
    folds = re.findall(r"^\| \d \| \d \| (\d) \| ([\d.]+) \| ([\d.]+) \|$", card, re.MULTILINE)
    cases, *dice = np.array(folds, float).T
    pooled = re.search(r"\| lungs \| Dice \| ([\d.]+) \| ([\d.]+) \|", card)
    assert cases.tolist() == [2, 1] and pooled[0] in capsys.readouterr().out and "secret-name" not in card
    assert np.array(pooled.groups(), float) == pytest.approx(np.average(dice, axis=1, weights=cases), abs=0.001)
    assert {path.name for path in bundle.iterdir()} == {"configs", "docs", "logs", "models", "LICENSE"}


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
