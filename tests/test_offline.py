"""No command tries the network. To cover another command, add its arguments to COMMANDS."""

import os
import socket
import subprocess
import sys

import pytest

from lungseg_monai.scans.synthetic import synthetic_chest
from tests.data_sets import only, save
from tests.dicom_files import write_series

# Python runs this at the start of the command and of every Python process that it starts.
WATCH = """
import os, sys

def watch(event, args):
    if event in {"socket.connect", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo", "socket.gethostbyname",
                 "socket.gethostbyaddr", "socket.getnameinfo", "urllib.Request"}:
        with open(os.environ["ATTEMPTS"], "a") as file:
            print(event, args, file=file)
        raise OSError("no network")

sys.addaudithook(watch)
"""


def segment(folder):
    chest = synthetic_chest(shape=(8, 160, 160))
    series = write_series(folder / "dicom", chest.scan.hu, spacing=(37.5, 2.25, 2.25))
    return ["segment", series, chest.save(folder / "chest.nii.gz"), "-o", "out", "--probabilities", "--uncertainty"]


def few_shot(folder):
    chest = synthetic_chest(shape=(8, 160, 160))
    outlines = only(3, chest.lungs)
    image, mask = chest.save(folder / "chest.nii.gz"), save(outlines, chest.scan.grid, folder / "mask.nii.gz")
    return ["few-shot", image, "--support", image, mask, "-o", "out"]


def pack(folder):
    return ["pack", "infection", "-o", "model.zip"]


COMMANDS = [few_shot, pack, segment]


def watched(arguments, folder):
    """Run Python, and give the finished process and what it tried."""
    (folder / "sitecustomize.py").write_text(WATCH)
    attempts = folder / "attempts"
    attempts.touch()
    environment = os.environ | {"PYTHONPATH": str(folder), "ATTEMPTS": str(attempts)}
    process = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    return process, attempts.read_text()


@pytest.mark.parametrize("command", COMMANDS)
def test_no_connection_is_tried(command, tmp_path):
    process, attempts = watched(["-m", "lungseg_monai", *command(tmp_path)], tmp_path)
    assert process.returncode == 0, process.stderr
    assert attempts == ""


def test_the_watch_sees_a_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        _, attempts = watched(["-c", f"import socket; socket.socket().connect({server.getsockname()})"], tmp_path)
    assert "socket.connect" in attempts
