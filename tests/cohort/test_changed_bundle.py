"""A bundle that is edited between two calls in one process."""

import json
import shutil

import pytest

from lungseg_monai import segment
from lungseg_monai.bundle.loaded import open_bundle
from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.cohort.job import Job
from lungseg_monai.core.files import checksum
from lungseg_monai.scans.synthetic import synthetic_chest


@pytest.fixture
def mine(tmp_path):
    return shutil.copytree(SHIPPED / "infection", tmp_path / "mine")


def change(bundle, **settings):
    path = bundle / "configs/inference.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def test_a_changed_setting_gives_the_result_of_a_new_bundle(mine, tmp_path):
    synthetic_chest(shape=(4, 112, 112)).save(tmp_path / "ct.nii.gz")

    def run(bundle, output):
        segment(tmp_path / "ct.nii.gz", tmp_path / output, bundle=bundle, progress=False)
        assert checksum(mine / "models/model.pt") in (tmp_path / output / "ct/report.json").read_text()
        return (tmp_path / output / "ct/infection.nii.gz").read_bytes()

    before = run(mine, "out")
    change(mine, threshold=0.99)
    assert before != run(mine, "out") == run(shutil.copytree(mine, tmp_path / "copy"), "fresh")


def test_changed_code_is_loaded_again_and_redoes_a_case(mine):
    (mine / "scripts").mkdir()
    change(mine, threshold={"_target_": "scripts.own.threshold"})
    recipes = set()
    for value in (0.4, 0.6):
        (mine / "scripts/own.py").write_text(f"def threshold():\n    return {value}\n")
        assert open_bundle(mine).parser.get_parsed_content("threshold") == value
        assert open_bundle(mine) is open_bundle(mine)
        recipes.add(Job(bundle=mine, trust=True).recipe())
    assert len(recipes) == 2


def test_a_change_to_the_lungs_model_that_a_config_names_redoes_a_case(mine, tmp_path):
    lungs = shutil.copytree(SHIPPED / "lungs", tmp_path / "own-lungs")
    change(mine, lungs_bundle=str(lungs))
    before = Job(bundle=mine, trust=True).recipe()
    change(lungs, size=[64, 64])
    assert Job(bundle=mine, trust=True).recipe() != before
