import shutil

import pytest

from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.sharing.pack import pack
from tests.data_sets import TINY, write_data_set


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Where zips are unpacked."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "lungseg-monai" / "bundles"


@pytest.fixture(scope="package")
def trained(tmp_path_factory):
    """A small model's output folder, with the prepared slices and logs that training leaves in it."""
    from lungseg_monai.bundle.workflow import run_config

    folder = tmp_path_factory.mktemp("secret-ward")
    settings = {**TINY, "dataset_dir": str(write_data_set(folder / "data")), "output_dir": str(folder / "model")}
    run_config(SHIPPED / "infection", ["train"], settings, engine="train#trainer")
    return folder / "model"


@pytest.fixture(scope="package")
def packed(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("packed") / "model.zip"
    pack(trained, path)
    return path


@pytest.fixture
def bundle(trained, tmp_path):
    """A copy to change."""
    return shutil.copytree(trained, tmp_path / "bundle")
