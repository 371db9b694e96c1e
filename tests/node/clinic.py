"""A day in a clinic, with the real command and models, DCMTK and Orthanc: ``python -m tests.node.clinic FOLDER``.

It runs only in a network namespace of its own, because neither storescp nor Orthanc can be told where to listen.
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
from pydicom import dcmread

from lungseg_monai.cli.main import main as lungseg
from lungseg_monai.scans.synthetic import synthetic_chest
from tests.dicom_files import JPEG_LOSSLESS, save, series
from tests.node.nodes import LOOPBACK, PATIENT, Site, until
from tests.reports.orthanc_client import DICOM_PORT, HTTP_PORT, ask, raise_loopback, wait_for
from tests.reports.phantom import program

NODE_PORT, STORESCP_PORT = 11112, 11113
NODE = ["-aec", "LUNGSEG", LOOPBACK, NODE_PORT]
DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
ORTHANC = {
    "HttpPort": HTTP_PORT,
    "DicomPort": DICOM_PORT,
    "Plugins": [str(DICOMWEB_PLUGIN)],
    "DicomModalities": {"node": ["LUNGSEG", LOOPBACK, NODE_PORT]},
}


def dcmtk(name, *words):
    # pynetdicom installs programs of the same names beside Python.
    return [f"/usr/bin/{name}", *map(str, words)]


def in_orthanc(images):
    query = {"Level": "Instance", "Expand": True, "Query": {"StudyInstanceUID": images[0].StudyInstanceUID}}
    return {one["MainDicomTags"]["SOPInstanceUID"]: one["ID"] for one in ask("/tools/find", json.dumps(query))}


def day(folder, stack):
    def start(*command, log=None):
        output = stack.enter_context((folder / log).open("a")) if log else None
        process = stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
        stack.callback(process.kill)
        return process

    def serve(quiet):
        send = [f"ORTHANC@{LOOPBACK}:{DICOM_PORT}", f"ARCHIVE@{LOOPBACK}:{STORESCP_PORT}"]
        options = ["-o", site.out, f"--quiet-time={quiet}", "--min-free-mb=0", "--send", *send]
        node = start(sys.executable, "-m", "lungseg_monai", "serve", *options, log=f"node-{quiet}.log")
        until(
            lambda: node.poll() is not None or f"listening on {LOOPBACK}" in (folder / f"node-{quiet}.log").read_text()
        )
        subprocess.run(dcmtk("echoscu", *NODE), check=True)
        return node

    site = Site(folder / "out", NODE_PORT)
    (folder / "orthanc.json").write_text(json.dumps(ORTHANC | {"StorageDirectory": str(folder / "orthanc")}))
    orthanc = start(program("Orthanc"), folder / "orthanc.json", log="orthanc.log")
    chest = synthetic_chest(shape=(10, 128, 128))
    shared = {"spacing": (30, 2.8125, 2.8125), **PATIENT}
    new, old = series(chest.scan.hu, syntax=JPEG_LOSSLESS, **shared), series(chest.scan.hu, study=2, **shared)
    head = series(np.pad(np.full((4, 32, 32), 30), [(0, 0), (16, 16), (16, 16)], constant_values=-1000), study=3)

    # The scanner sends two studies, and the node is killed before it has published either.
    node = serve(quiet=600)
    files = [*save(head, folder / "head"), *save(new, folder / "new")]
    subprocess.run(dcmtk("storescu", "--propose-lossless", *NODE, *files), check=True)
    node.kill()
    node.wait()
    assert site.record(new).waiting and not site.folder(new).exists()

    # A restart finishes the work. One archive is down, and gets its results when it is back.
    wait_for(orthanc)
    node = serve(quiet=0.5)
    assert "no lungs" in site.reaches("failed", head).failure
    until(lambda: [one.problem for one in site.record(new).unsent.values()] == ["it does not answer"])
    assert in_orthanc(new).keys() == site.results(new).keys()
    (archive := folder / "archive").mkdir()
    start(*dcmtk("storescp", "-aet", "ARCHIVE", "-od", archive, STORESCP_PORT))
    site.reaches("done", new)
    assert {one.SOPInstanceUID: one for one in map(dcmread, archive.iterdir())} == site.results(new)
    assert abs(site.lung_ml(new) / chest.scan.grid.slice_ml(chest.lungs > 0).sum() - 1) < 0.2

    # An old study is pulled from Orthanc, as the manual shows. The same slices give the same figures.
    for path in save(old, folder / "old"):
        ask("/instances", path.read_bytes())
    keys = ["-k", "QueryRetrieveLevel=STUDY", "-k", f"StudyInstanceUID={old[0].StudyInstanceUID}"]
    subprocess.run(
        dcmtk("movescu", "-S", "-aet", "LUNGSEG", "-aec", "ORTHANC", "-aem", "LUNGSEG", *keys, LOOPBACK, DICOM_PORT),
        check=True,
    )
    site.reaches("done", old)
    held = in_orthanc(old)
    assert held.keys() == {*site.results(old), *(one.SOPInstanceUID for one in old)}
    assert site.lung_ml(old) == site.lung_ml(new)

    # Orthanc routes all that it has of the study back, our results too.
    assert ask("/modalities/node/store", json.dumps(list(held.values())))["FailedInstancesCount"] == 0
    assert site.reaches("done", old).revision == 1 and in_orthanc(old) == held

    # By DICOMweb, the results are stored again once they have been deleted.
    for instance in in_orthanc(new).values():
        urlopen(Request(f"http://{LOOPBACK}:{HTTP_PORT}/instances/{instance}", method="DELETE")).close()
    assert not in_orthanc(new)
    assert lungseg(["send", str(site.folder(new)), "--to", f"http://{LOOPBACK}:{HTTP_PORT}/dicom-web"]) == 0
    assert in_orthanc(new).keys() == site.results(new).keys()

    node.terminate()
    assert node.wait() == 0


if __name__ == "__main__":
    raise_loopback()
    os.environ["TCP_NODELAY"] = "1"  # DCMTK reads it.
    with ExitStack() as processes:
        day(Path(sys.argv[1]), processes)
