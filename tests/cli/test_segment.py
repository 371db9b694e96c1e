"""`lungseg demo` and `lungseg segment` with the shipped models."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import lungseg_monai
from lungseg_monai.cli.main import main
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.synthetic import synthetic_chest
from tests.scans.patient import nifti


def lungseg(*arguments, cwd):
    """The real command's process, and the modules that it imported."""
    command = [sys.executable, "-X", "importtime", "-m", "lungseg_monai", *arguments]
    process = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    lines = process.stderr.splitlines()
    process.stderr = [line for line in lines if not line.startswith("import time:")]
    return process, {line.rpartition("|")[2].strip() for line in lines}


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.fixture(scope="module")
def chest():
    return synthetic_chest()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, *lungseg("demo", cwd=folder)


def test_the_demo_finds_what_was_drawn(demo, chest):
    folder, process, _ = demo
    assert process.returncode == 0, process.stderr
    case = folder / "demo/synthetic-chest"
    lungs, infection = (read_mask(case / f"{name}.nii.gz", chest.scan) for name in ("lungs", "infection"))

    assert dice(lungs == 1, chest.lungs == 1) > 0.9 and dice(lungs == 2, chest.lungs == 2) > 0.9
    assert dice(infection > 0, chest.infection > 0) > 0.6
    report = json.loads((case / "report.json").read_text())
    assert f"{report['infection_ml']:.1f}" in process.stdout and "Results: demo/synthetic-chest" in process.stdout
    assert process.stderr == ["[1/1] synthetic-chest done"]


def test_the_command_leaves_out_monais_unused_imports(demo):
    imported = demo[2]
    assert "monai.transforms" in imported and not imported & {"ignite.engine.engine", "scipy.stats", "sympy"}
    assert not imported & {"monai.apps.detection", "skimage.measure._regionprops", "torch._meta_registrations"}


def test_the_lean_import_keeps_the_classes_that_an_inference_config_may_name():
    program = """
from lungseg_monai.cli.lean_import import import_monai
import_monai()
from monai.bundle import ComponentLocator
from lungseg_monai.bundle.allowed import TARGETS
locator = ComponentLocator()
print(*(name for name in TARGETS if "." not in name and not isinstance(locator.get_component_module_name(name), str)))
from torch._meta_registrations import register_meta
"""
    missing = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert all(name.endswith("Handler") for name in missing)


def test_a_rerun_needs_no_torch_and_a_bad_file_gets_one_line(demo):
    folder = demo[0]
    (folder / "bad.nii").write_text("not a scan")

    process, imported = lungseg("segment", "demo/synthetic-chest.nii.gz", "-o", "demo", cwd=folder)
    assert process.returncode == 0 and "skipped" in process.stdout
    assert "nibabel" in imported and not imported & {"torch", "multiprocessing.resource_tracker"}

    process, _ = lungseg("segment", "demo/synthetic-chest.nii.gz", "bad.nii", "-o", "demo", cwd=folder)
    [line] = process.stderr
    assert process.returncode == 1 and "bad.nii" in line and not (folder / "demo/bad").exists()


def test_a_picture_through_the_command_and_the_python_call(chest, tmp_path, capsys):
    grey = np.interp(chest.scan.hu[26], (-1350, 150), (0, 255)).round().astype(np.uint8)
    Image.fromarray(grey).save(picture := tmp_path / "slice 1.2.png")

    assert main(["segment", str(picture), "-o", str(tmp_path / "out"), "--window", "-1350", "150"]) == 0
    assert "slice 1.2  done" in capsys.readouterr().out

    [outcome] = lungseg_monai.segment(picture, tmp_path / "out", window=(-1350, 150), progress=False)
    assert outcome.status == "skipped" and outcome.report["lung_ml"] is None
    assert dice(np.array(Image.open(outcome.folder / "lungs.png")) > 0, chest.lungs[26] > 0) > 0.9

    [outcome] = lungseg_monai.segment([picture], tmp_path / "out", window=(-1350, 150), uncertainty=True)
    assert outcome.status == "done" and (outcome.folder / "uncertainty.png").exists()


@pytest.mark.parametrize("slices", [1, 8])
def test_a_lower_threshold_finds_more_and_redoes_the_case(slices, tmp_path):
    hu = synthetic_chest(shape=(8, 160, 160)).scan.hu
    scan = nifti(tmp_path / "ct.nii", hu if slices > 1 else hu[4:5], np.diag([-2.2, -2.2, 35, 1]))

    def segment(**options):
        [outcome] = lungseg_monai.segment(scan, tmp_path / "out", progress=False, **options)
        return outcome.status, outcome.report["infection_ml"], str(outcome.report["warnings"])

    assert main(["segment", str(scan), "-o", str(tmp_path / "out"), "--threshold", "0.05"]) == 0
    low, high, usual = segment(threshold=0.05), segment(threshold=0.9), segment()

    assert [low[0], high[0], usual[0]] == ["skipped", "done", "done"]
    assert low[1] > usual[1] > high[1]
    assert "threshold of 0.05" in low[2] and "threshold" not in usual[2]


def test_a_pictures_masks_can_be_given_and_corrected(chest, tmp_path):
    grey = np.interp(chest.scan.hu[26], (-1250, 250), (0, 255)).round().astype(np.uint8)
    Image.fromarray(grey).save(picture := tmp_path / "slice.png")
    Image.fromarray(chest.lungs[26] > 0).save(lungs := tmp_path / "lungs.png")
    case = tmp_path / "out/slice"

    assert main(["segment", str(picture), "-o", str(case.parent), "--lungs", str(lungs)]) == 0
    assert np.array_equal(Image.open(case / "lungs.png"), chest.lungs[26])

    Image.open(case / "infection.png").convert("RGB").save(case / "infection.png")
    assert lungseg_monai.segment(picture, case.parent, lungs=lungs)[0].status == "skipped"

    Image.fromarray((chest.lungs[26] == 2).astype(np.uint8)).save(case / "infection.png")
    report = lungseg_monai.segment(picture, case.parent, lungs=lungs)[0].report
    assert [side["infection_percent"] for side in report["sides"].values()] == [0, 100]
    assert report["origins"] == {"lungs": "file", "infection": "edit"}
