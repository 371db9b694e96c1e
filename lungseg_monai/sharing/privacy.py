"""Keeps paths and the names of scans out of a packed bundle's text."""

import re
from collections.abc import Iterable
from pathlib import Path

from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.bundle.located_json import quoted
from lungseg_monai.core.errors import InputError

_ADDRESS = re.compile(r"https?://\S+")
_OWN_FILE = re.compile(r"\+ '/[\w./]+'|(?<![\w.-])((lungs|infection|mask)\.nii\.gz|(seg|sr)\.dcm)")
_PRIVATE = re.compile(
    r"""
    (?<![\w.*>}/\\)\]-]) ( ~/[\w.] | /[\w.-]+/[\w.] | [A-Za-z]:[\\/]+\w | \\\\+\w[\w.-]*\\ | file:// ) [^\s"'`]*
    | (?<![\w-]) [\w-]+ \.(nii|dcm|nrrd|mha|mhd)\b
    """,
    re.VERBOSE | re.IGNORECASE,
)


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
