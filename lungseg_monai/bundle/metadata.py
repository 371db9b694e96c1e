"""A bundle's metadata, held to the schema that ships beside the bundles."""

import json
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from lungseg_monai.bundle.locate import SHIPPED, read_metadata
from lungseg_monai.core.errors import InputError

SCHEMA = SHIPPED / "metadata.schema.json"


def checked_metadata(root: Path, shown: str) -> dict[str, Any]:
    metadata = read_metadata(root)
    error = best_match(Draft202012Validator(json.loads(SCHEMA.read_bytes())).iter_errors(metadata))
    if error is not None:
        raise InputError(f"{shown}: configs/metadata.json, at {error.json_path}: {error.message[:200]}; correct it.")
    return metadata


def brief_card(metadata: dict[str, Any]) -> str:
    """The model card of a bundle that has none, as after ``python -m monai.bundle run training``."""
    classes = metadata["network_data_format"]["outputs"]["pred"]["channel_def"]
    figures = [f"{name} {value}" for name, value in metadata.get("eval_metrics", {}).items()]
    paragraphs = [
        f"# {metadata['name']} {metadata['version']}",
        f"{metadata['task']}. {metadata['intended_use']}",
        "Classes: " + ", ".join(f"{value} {name}" for value, name in classes.items()) + ".",
        "Figures at the end of its training: " + (", ".join(figures) or "none were recorded") + ".",
        "`lungseg pack` wrote this card from the metadata, as the bundle had none. "
        "Ask its maker what data it learned from and where it fails. Its terms are in LICENSE.",
    ]
    return "\n\n".join(paragraphs) + "\n"
