"""Where a bundle is and what it is, without loading torch."""

import hashlib
import json
from importlib import resources
from pathlib import Path
from typing import Any

from lungseg_monai.errors import InputError
from lungseg_monai.inference.result import ModelInfo

FORMAT = 1
SHIPPED = Path(str(resources.files("lungseg_monai.bundles"))).resolve()


def shipped_names() -> list[str]:
    return sorted(path.parents[1].name for path in SHIPPED.glob("*/configs/metadata.json"))


def find_bundle(name_or_path: str | Path, trust: bool = False) -> Path:
    """The folder of a shipped bundle's name, or of a path. A shipped name wins over a folder of that name."""
    if name_or_path in shipped_names():
        return SHIPPED / name_or_path
    folder = Path(name_or_path).resolve()
    if not (folder / "configs" / "inference.json").is_file():
        raise InputError(
            f"{name_or_path}: is no bundle; give a bundle's folder or one of {', '.join(shipped_names())}."
        )
    return folder


def read_metadata(bundle: Path) -> dict[str, Any]:
    path = bundle / "configs" / "metadata.json"
    try:
        metadata = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read; copy the bundle again.") from error
    if metadata.get("lungseg_format") != FORMAT:
        raise InputError(f"{path}: is not of bundle format {FORMAT}; use the lungseg-monai release that made it.")
    return metadata


def model_info(bundle: Path) -> ModelInfo:
    metadata, weights = read_metadata(bundle), bundle / "models" / "model.pt"
    if not weights.is_file():
        raise InputError(f"{weights}: no such weights file; train the bundle, or copy it again.")
    digest = hashlib.sha256(weights.read_bytes()).hexdigest()
    return ModelInfo(name=metadata["name"], version=metadata["version"], sha256=digest)
