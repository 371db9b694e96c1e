import shutil

import pytest

from lungseg_monai.scans.synthetic import synthetic_chest


@pytest.fixture(scope="session")
def small_scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for seed, name in enumerate("abc"):
        synthetic_chest(shape=(8, 48, 48), seed=seed).save(folder / f"{name}.nii.gz")
    return folder


@pytest.fixture
def scans(small_scans, tmp_path):
    """A folder of this test's own with three small chests: a, b and c."""
    return shutil.copytree(small_scans, tmp_path / "scans")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
