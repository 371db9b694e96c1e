"""What is asked of a bundle that travels: metadata that fits the schema, and text without paths or scans' names."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from lungseg_monai.bundle.formats import read_metadata
from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.bundle.located_json import quoted
from lungseg_monai.core.errors import InputError

SCHEMA = SHIPPED / "metadata.schema.json"
_ADDRESS = re.compile(r"https?://\S+")
_OWN_FILE = re.compile(r"\+ '/[\w./]+'|(?<![\w.-])((lungs|infection|mask)\.nii\.gz|(seg|sr)\.dcm)")
_PRIVATE = re.compile(
    r"""
    (?<![\w.*>}/\\)\]-]) ( ~/[\w.] | /[\w.-]+/[\w.] | [A-Za-z]:[\\/]+\w | \\\\+\w[\w.-]*\\ | file:// ) [^\s"'`]*
    | (?<![\w-]) [\w-]+ \.(nii|dcm|nrrd|mha|mhd)\b
    """,
    re.VERBOSE | re.IGNORECASE,
)


def checked_metadata(root: Path, shown: str) -> dict[str, Any]:
    metadata = read_metadata(root)
    error = best_match(Draft202012Validator(json.loads(SCHEMA.read_bytes())).iter_errors(metadata))
    if error is not None:
        raise InputError(f"{shown}: configs/metadata.json, at {error.json_path}: {error.message[:200]}; correct it.")
    return metadata


def check_text(root: Path, names: Iterable[str], shown: str) -> None:
    """Refuses an absolute path or a scan's file name in these files, but for lines that the shipped bundles publish."""
    published = {line for path in SHIPPED.glob("*/docs/*") if path.is_file() for line in _lines(path)}
    for name in names:
        for number, line in enumerate(_lines(root / name), 1):
            found = _PRIVATE.search(_OWN_FILE.sub(" ", _ADDRESS.sub(" ", line)))
            if found and line not in published:
                raise InputError(
                    f"{shown}: {name}, line {number}: {quoted(found[0])} is a path or a scan's name, "
                    "which must not leave this machine; remove it."
                )


def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8", errors="replace").split("\n")
