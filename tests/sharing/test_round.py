"""From a researcher's training to a clinic's machine, which has a wheel, a zip, no checkout and no network."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np

from lungseg_monai.bundle.locate import model_info
from lungseg_monai.cli.main import main
from lungseg_monai.inference.segmenter import Segmenter
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.synthetic import synthetic_chest
from tests.data_sets import write_data_set
from tests.sharing.zips import contents

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def install(folder):
    """A wheel in a folder of its own. The sources that it was built from are gone afterwards."""
    for name in ("lungseg_monai", "bundles", "configs"):
        shutil.copytree(ROOT / name, folder / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder / "source")
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    subprocess.run([*PIP, "wheel", *offline, "--wheel-dir", folder, folder / "source"], check=True)
    shutil.rmtree(folder / "source")
    subprocess.run(
        [*PIP, "install", *offline, "--no-compile", "--target", folder / "site", *folder.glob("*.whl")], check=True
    )
    return folder / "site"


def test_train_pack_verify_and_segment(tmp_path):
    lab, clinic = tmp_path / "secret-lab", tmp_path / "clinic"
    clinic.mkdir()
    data, scan = write_data_set(lab / "data", shape=(6, 160, 160)), clinic / "chest.nii.gz"
    synthetic_chest(shape=(8, 160, 160), seed=9).save(scan)
    short = ["--epochs", "1", "--steps", "1", "--set", "batch_size=2", "--device", "cpu"]
    assert main(["train", str(data), "-o", str(lab / "model"), *short]) == 0
    assert main(["pack", str(lab / "model"), "-o", str(clinic / "model.zip")]) == 0
    expected, info = Segmenter(lab / "model", device="cpu")(read_scan(scan)), model_info(lab / "model")
    files = contents(clinic / "model.zip")
    assert files["docs/README.md"] == (lab / "model/docs/README.md").read_bytes()
    assert not any(b"secret" in content for content in files.values())
    shutil.rmtree(lab)

    # -S leaves out the .pth files through which an editable install finds the checkout.
    site = install(clinic)
    packages = os.pathsep.join([str(site), str(Path(np.__file__).parents[1])])
    away = {"cwd": clinic, "env": {"HOME": str(clinic), "PYTHONPATH": packages, "OMP_NUM_THREADS": "1"}, "text": True}
    lungseg = [shutil.which("unshare"), "--net", "--map-root-user", sys.executable, "-S", site / "bin/lungseg"]
    assert subprocess.check_output([*lungseg, "verify", "model.zip"], **away).endswith("Verified.\n")
    options = ["-o", "out", "--bundle", "model.zip", "--device", "cpu"]
    subprocess.run([*lungseg, "segment", scan.name, *options], check=True, **away)

    mask = np.asarray(nibabel.load(clinic / "out/chest/infection.nii.gz").dataobj)
    assert mask.any() and (mask != expected.scan.grid.to_stored(expected.infection)).sum() <= 0.01 * (mask > 0).sum()
    assert info.sha256 in json.dumps(json.loads((clinic / "out/chest/report.json").read_text())["models"])
