"""A real server, and the calls that 3D Slicer's plug-in makes, through the client that it uses."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib import import_module

import nibabel as nib
import numpy as np
import pytest

from lungseg_monai.label_app.install import is_installed, packages
from lungseg_monai.scans.masks import read_labels

# The command, with every attempt of the server's process to reach out recorded.
WATCH = """
import os, sys

def watch(event, args):
    if event in {"socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname", "urllib.Request"}:
        with open(os.environ["ATTEMPTS"], "a") as file:
            print(event, args, file=file)
        raise OSError("no network")

sys.addaudithook(watch)
from lungseg_monai.cli.main import main
sys.exit(main())
"""


def from_monai_label(name):
    """Imports from the server's own packages, without leaving them on the path for other tests."""
    if not is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs `lungseg label --install`")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(packages())
        return import_module(name)


def save(path, upright, grid, order=None):
    """Writes an upright array as NIfTI, stored along the axes that ``order`` names."""
    image = nib.Nifti1Image(grid.to_stored(upright), grid.affine)
    if order:
        turn = nib.orientations.ornt_transform(nib.io_orientation(grid.affine), nib.orientations.axcodes2ornt(order))
        image = image.as_reoriented(turn)
    image.header.set_xyzt_units("mm")
    nib.save(image, path)
    return path


def upright(path):
    return read_labels(path)[0]


class Slicer:
    def __init__(self, process, port, studies, folder):
        self.process, self.port, self.studies, self.folder = process, port, studies, folder
        module = from_monai_label("monailabel.client.client")
        self.url, self.Refused = f"http://127.0.0.1:{port}", module.MONAILabelClientException
        self.client = module.MONAILabelClient(self.url, str(folder), "test")
        self.http = from_monai_label("requests").Session()
        self.http.trust_env = False

    def call(self, method, path, **options):
        return self.http.request(method, self.url + path, **options)

    def defaults(self, section, name):
        config = self.client.info()[section][name].get("config", {})
        return {key: value[0] if isinstance(value, list) else value for key, value in config.items()}

    def infer(self, model, image, params=(), **files):
        """The mask as stored, its affine, and the answer's params."""
        params = self.defaults("models", model) | {"result_extension": ".nrrd", "result_dtype": "uint8", **dict(params)}
        file, answer = self.client.infer(model, image, params, **files)
        values, header = from_monai_label("nrrd").read(file)
        assert header["space"] == "left-posterior-superior"
        lps = nib.affines.from_matvec(header["space directions"].T, header["space origin"])
        return values, np.diag([-1, -1, 1, 1]) @ lps, answer

    def export(self, segments, grid, extra=()):
        """Slicer's label map: the app's labels and any other segments, numbered from 1, with later ones on top."""
        names = list(dict.fromkeys([*self.client.info()["labels"], *extra, *segments]))
        label = np.zeros(grid.upright_shape, np.uint8)
        for value, name in enumerate(names, 1):
            label[segments.get(name, False)] = value
        return str(save(self.folder / "export.nii.gz", label, grid)), names

    def submit(self, image, segments, grid):
        file, names = self.export(segments, grid)
        label_info = [{"name": name, "idx": value} for value, name in enumerate(names, 1)]
        return self.client.save_label(image, file, params={"label_info": label_info})

    def wait(self, path):
        """The last background task of a kind, once it has ended."""
        for _ in range(1200):
            task = self.call("GET", path).json()
            if task["status"] not in ("SUBMITTED", "RUNNING"):
                return task
            time.sleep(0.5)
        pytest.fail(f"{path} did not end")


@contextmanager
def server(studies, folder, *options):
    """On leaving, checks that it tried no connection, printed no traceback and left no temporary file."""
    from_monai_label("monailabel")
    attempts, log, scratch = folder / "attempts", folder / "log", folder / "scratch"
    scratch.mkdir()
    with log.open("w") as errors:
        process = subprocess.Popen(
            [sys.executable, "-c", WATCH, "label", "--studies", studies, "--port", "0", *options],
            env=os.environ | {"ATTEMPTS": str(attempts), "TMPDIR": str(scratch)},
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        )
    with process:
        try:
            address = next(filter(None, (re.search(r"127\.0\.0\.1:(\d+)", line) for line in process.stdout)), None)
            assert address, log.read_text()
            yield Slicer(process, int(address[1]), studies, folder)
        finally:
            process.terminate()
    assert not attempts.exists(), attempts.read_text()
    assert "Traceback" not in log.read_text()
    assert not list(scratch.glob("lungseg-label-*"))
