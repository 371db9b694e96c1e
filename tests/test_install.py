"""An install away from the checkout carries the bundles and runs the main job."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lungseg_monai.scans.synthetic import synthetic_chest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of what the working tree would commit, so that an ignored file cannot pass for a shipped one."""
    folder = tmp_path_factory.mktemp("repository")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init", "-q"], ["add", "-f", "."], ["commit", "-qm", "Snapshot"]):
        subprocess.run([*git, *step], cwd=folder, check=True)
    return folder


def wheel(repository, folder):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, repository], check=True)
    return next(folder.glob("*.whl"))


def git_url(repository, folder):
    return f"git+{repository.as_uri()}"


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_is_complete_and_runs(source, repository, tmp_path):
    site = tmp_path / "site"
    requirement = source(repository, tmp_path)
    subprocess.run([*PIP, "install", *OFFLINE, "--no-compile", "--target", site, requirement], check=True)

    left_out = files(repository / "lungseg_monai") - files(site / "lungseg_monai")
    assert not left_out, "setup.cfg must list every package and its data"
    for folder in ("bundles", "configs"):
        assert files(site / "lungseg_monai" / folder) == files(repository / folder)

    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    where = "from lungseg_monai.bundle.locate import find_bundle; print(find_bundle('infection'))"
    assert subprocess.check_output([sys.executable, "-c", where], **away).startswith(str(site.resolve()))

    chest = synthetic_chest(shape=(8, 160, 160))
    chest.save(tmp_path / "chest.nii.gz")
    subprocess.run([site / "bin/lungseg", "segment", "chest.nii.gz", "-o", "out"], check=True, **away)
    report = json.loads((tmp_path / "out/chest/report.json").read_text())
    assert report["lung_ml"] == pytest.approx(chest.scan.grid.slice_ml(chest.lungs > 0).sum(), rel=0.15)
    assert (tmp_path / "out/chest/report.html").exists()
