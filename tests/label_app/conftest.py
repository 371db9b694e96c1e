import shutil

import pytest

from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.scans.synthetic import synthetic_chest
from tests.label_app.serving import save, server


@pytest.fixture(scope="package")
def chest():
    return synthetic_chest(shape=(5, 128, 144))


@pytest.fixture(scope="package")
def slicer(chest, tmp_path_factory):
    """One server for every test. ``mine`` is a copy of the infection bundle, and the only model that they train."""
    folder = tmp_path_factory.mktemp("label")
    studies, hu, grid = folder / "studies", chest.scan.hu, chest.scan.grid
    studies.mkdir()
    save(studies / "chest.nii.gz", hu, grid)
    save(studies / "turned 1.2 é.nii", hu, grid, order="ILA")
    other = synthetic_chest(shape=(4, 112, 112), seed=3)
    save(studies / "other.nii.gz", other.scan.hu, other.scan.grid, order="RAS")
    (studies / "cut.nii.gz").write_bytes((studies / "chest.nii.gz").read_bytes()[:5000])
    (studies / "._chest.nii.gz").write_bytes(b"what macOS leaves")
    shutil.copytree(SHIPPED / "infection", folder / "mine")
    with server(studies, folder, "--bundle", folder / "mine") as running:
        yield running


@pytest.fixture
def unlabelled(slicer):
    """Takes away the labels that a test submits."""
    yield
    for image in slicer.client.datastore()["objects"]:
        slicer.call("DELETE", "/datastore/label", params={"id": image, "tag": "final"}).raise_for_status()


@pytest.fixture(scope="package")
def command_line(slicer, tmp_path_factory):
    """The folder of results that `lungseg segment` writes for the good scans."""
    from lungseg_monai.cli.main import main

    output = tmp_path_factory.mktemp("segment")
    scans = [str(slicer.studies / name) for name in ("chest.nii.gz", "turned 1.2 é.nii", "other.nii.gz")]
    assert main(["segment", *scans, "-o", str(output), "--uncertainty"]) == 0
    return output
