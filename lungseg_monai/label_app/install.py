"""MONAI Label and its web stack, in a folder that only the server's processes look in.

Its declared requirements would replace pydicom and NumPy and bring CUDA builds, and MONAI imports whichever optional
packages it finds. Kept apart, they change nothing for the other commands.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from lungseg_monai.core.errors import InputError
from lungseg_monai.label_app.startup import prepare_process

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
PREFIX = Path(sys.prefix) / "lungseg-label"

# MONAI Label starts a new Python for each background task. Python runs this file first.
_STARTUP = "from lungseg_monai.label_app.startup import prepare_process\n\nprepare_process()\n"


def packages() -> Path:
    """Where pip puts packages under the prefix."""
    scheme = sysconfig.get_preferred_scheme("prefix")
    return Path(sysconfig.get_path("purelib", scheme, {"base": PREFIX, "platbase": PREFIX}))


def is_installed() -> bool:
    receipt = PREFIX / REQUIREMENTS.name
    return receipt.is_file() and receipt.read_bytes() == REQUIREMENTS.read_bytes()


def install() -> None:
    """Does nothing if the pinned versions are there already."""
    if is_installed():
        return
    shutil.rmtree(PREFIX, ignore_errors=True)
    PREFIX.mkdir()
    options = ["--no-deps", "--ignore-installed", "--no-warn-script-location", "--prefix", str(PREFIX)]
    if subprocess.run([sys.executable, "-m", "pip", "install", *options, "-r", str(REQUIREMENTS)]).returncode:
        raise InputError(f"{REQUIREMENTS}: pip could not install these; see what it says above, and try again.")
    (packages() / "sitecustomize.py").write_text(_STARTUP, encoding="utf-8")
    shutil.copyfile(REQUIREMENTS, PREFIX / REQUIREMENTS.name)


def activate() -> None:
    """Lets this process, and those that it starts, import MONAI Label."""
    if not is_installed():
        raise InputError("MONAI Label is not installed; run `lungseg label --install` once.")
    sys.path.insert(0, str(packages()))
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    os.environ["PYTHONPATH"] = os.pathsep.join([str(packages()), *map(os.path.abspath, inherited)])
    prepare_process()
