import subprocess

import pytest

from lungseg_monai.cohort.runner import run_cohort
from tests.dicom_files import save
from tests.node.nodes import BoxJob, Pacs, chest, node
from tests.reports.phantom import program


@pytest.fixture(scope="module")
def pacs():
    with Pacs().up() as pacs:
        yield pacs


@pytest.fixture(scope="module")
def site(pacs, tmp_path_factory):
    """One node for a file's tests, each of which sends a study of its own."""
    with node(tmp_path_factory.mktemp("out"), pacs.name) as site:
        yield site


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The case folder that `segment` gives for ``chest()``."""
    folder = tmp_path_factory.mktemp("finished")
    save(chest(), folder / "chest")
    return run_cohort(BoxJob(), folder / "chest", folder / "out")[0].folder


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """For `ours` and `other`, a key and a self-signed certificate for 127.0.0.1."""
    folder = tmp_path_factory.mktemp("tls")
    for name in ("ours", "other"):
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1"
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([program("openssl"), *request.split(), *files], cwd=folder, check=True, capture_output=True)
    return folder
