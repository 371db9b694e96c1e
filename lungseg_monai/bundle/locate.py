"""Where a bundle is and what it is, without loading torch."""

import hashlib
import json
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from importlib import resources
from pathlib import Path

from lungseg_monai.bundle.archive import DAMAGE, check_size, unpack
from lungseg_monai.bundle.formats import read_metadata
from lungseg_monai.bundle.guard import check_bundle
from lungseg_monai.bundle.manifest import MANIFEST, WEIGHTS, Manifest
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import checksum
from lungseg_monai.core.result import ModelInfo

OWN_CODE = "scripts/**/*.py"
SHIPPED = Path(str(resources.files("lungseg_monai.bundles"))).resolve()


def shipped_names() -> list[str]:
    return sorted(path.parents[1].name for path in SHIPPED.glob("*/configs/metadata.json"))


def find_bundle(name_or_path: str | Path, trust: bool = False) -> Path:
    """The folder of a shipped bundle's name, of a folder, or of a zip that ``lungseg pack`` wrote.

    A shipped name wins over a folder of that name. A packed bundle must match its checksums and the installed
    versions. Unless ``trust`` is given, a bundle that is not shipped may hold no code, and name only safe classes.
    """
    if name_or_path in shipped_names():
        return SHIPPED / name_or_path
    root, shown = Path(name_or_path).resolve(), str(name_or_path)
    if root.is_file():
        root = unpack(root, shown)
    elif (root / MANIFEST).is_file() and (changed := Manifest.load(root, shown).changed_file(root)):
        raise InputError(
            f"{shown}: {changed} is missing or fails its checksum; "
            f"unpack the bundle again or, if you changed it on purpose, delete its {MANIFEST}."
        )
    if not (root / "configs" / "inference.json").is_file():
        raise InputError(
            f"{shown}: is no bundle; give a bundle's folder or zip, or one of {', '.join(shipped_names())}."
        )
    if not trust and root not in (SHIPPED / name for name in shipped_names()):
        check_bundle(root, shown)
        _check_weights_size(root, shown)
    return root


def _check_weights_size(root: Path, shown: str) -> None:
    """The weights are a zip too. If they are missing or damaged, loading them says so."""
    with suppress(OSError, *DAMAGE), zipfile.ZipFile(root / WEIGHTS) as weights:
        check_size(weights.infolist(), f"{shown}: {WEIGHTS}")


def check_inside(root: Path, names: Iterable[str], shown: str) -> None:
    """Refuses a link that would carry another of the user's files into a bundle that is made from this one."""
    for name in names:
        if not (root / name).resolve().is_relative_to(root.resolve()):
            raise InputError(f"{shown}: {name} is a link to a file outside the bundle; remove it, or copy the file in.")


def model_info(bundle: Path) -> ModelInfo:
    metadata, weights = read_metadata(bundle), bundle / WEIGHTS
    if not weights.is_file():
        raise InputError(f"{weights}: no such weights file; train the bundle, or copy it again.")
    return ModelInfo(name=metadata["name"], version=metadata["version"], sha256=checksum(weights))


def bundle_digest(bundle: Path) -> str:
    """A SHA-256 of all in a bundle that its results depend on: weights, configs and code. Its place is not in it."""
    files = (path for part in ("configs/*", "models/*", OWN_CODE) for path in bundle.glob(part))
    checksums = {path.relative_to(bundle).as_posix(): checksum(path) for path in files if path.is_file()}
    return hashlib.sha256(json.dumps(checksums, sort_keys=True).encode()).hexdigest()
