"""Small records that the server and its background tasks share. One that is lost is made again."""

import json
from pathlib import Path
from typing import Any

from lungseg_monai.core.files import replacing

FORMAT = 1


def read_note(path: Path) -> dict[str, Any]:
    try:
        note = json.loads(path.read_bytes())
    except OSError, ValueError:
        return {}
    return note if note.pop("format", None) == FORMAT else {}


def write_note(path: Path, note: dict[str, Any]) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps({"format": FORMAT, **note}), encoding="ascii")
