"""CSV files that Excel reads as UTF-8 and runs none of."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lungseg_monai.core.files import replacing

# Where the decimal mark is a comma, Excel starts a new cell after a semicolon.
_FORMULA_START = re.compile(r'(^|[;\t])(?=[\s"]*[=+@-])')


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """A cell that is None or missing is left empty. ``path`` is replaced only by a whole table."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)


def _inert(value: Any) -> Any:
    """Text on one line, with an apostrophe before what a spreadsheet would take for a formula."""
    return _FORMULA_START.sub(r"\1'", " ".join(value.splitlines())) if isinstance(value, str) else value
