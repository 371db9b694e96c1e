"""A data set's ``patients.csv``, as spreadsheets save it."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.text import read_text
from lungseg_monai.datasets.pairing import case_name

Row = dict[str, str]
BOX = ("top", "left", "height", "width")
_FIELDS = ("patient", "split", *BOX)
_NAME_COLUMNS = ("name", "case", "slice", "scan", "image", "file", "filename")
_ROW_NUMBERS = ("", "unnamed0", "index", "row", "no")
_HEADER = re.compile(r'(^|[,;\t|])[\s"]*patient([ _-]?id)?[\s"]*([,;\t|]|$)', re.IGNORECASE)
_SPLITS = {
    **dict.fromkeys(["training", "train", "tr"], "training"),
    **dict.fromkeys(["validation", "validate", "validating", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "ts"], "test"),
    **dict.fromkeys(["unlabelled", "unlabeled"], "unlabelled"),
}


def section_named(spelling: str) -> str | None:
    """The section that a table's split or a datalist's key stands for, as ``Valid`` does for ``validation``."""
    return _SPLITS.get(_plain(spelling).removesuffix("set"))


def read_table(root: Path, names: Collection[str]) -> dict[str, Row] | None:
    """The rows of ``patients.csv``, or of the benchmark's ``index.csv``, for those of these cases that it lists.

    A row's ``split``, if there is such a column, is a section's name or empty. None if there is no table.
    """
    path = next((root / name for name in ("patients.csv", "index.csv") if (root / name).is_file()), None)
    if path is None:
        return None
    header, rows = _read_cells(path)
    cases = _by_spelling(names)

    def case_in(cell: str) -> str | None:
        return cases.get(unicodedata.normalize("NFC", case_name(Path(cell))))

    def likeness(column: int) -> tuple[int, bool, bool]:
        listed = {case_in(row[column]) for row in rows} - {None}
        return len(listed) * (header[column] not in _ROW_NUMBERS), header[column] in _NAME_COLUMNS, not column

    columns = [column for column, title in enumerate(header) if title not in _FIELDS]
    if not columns:
        raise InputError(f'{path}: has no column of case names. Add one, called "name".')
    column = max(columns, key=likeness)
    table: dict[str, Row] = {}
    for cells in rows:
        if (name := case_in(cells[column])) is None:
            continue
        row = {title: cell for title, cell in zip(header, cells, strict=False) if title in _FIELDS}
        if split := row.get("split"):
            if not (section := section_named(split)):
                raise InputError(f"{path}: {name} has the split {split!r}. Write train, val or test, or nothing.")
            row["split"] = section
        if differing := [title for title, cell in table.setdefault(name, row).items() if cell != row[title]]:
            raise InputError(
                f"{path}: lists {name} twice, with the {differing[0]} {table[name][differing[0]]!r} and "
                f"{row[differing[0]]!r}. Keep one row."
            )
    return table


def _read_cells(path: Path) -> tuple[list[str], list[list[str]]]:
    """The column titles, and the rows below them, none shorter. Whatever stands above the titles is passed over."""
    lines = read_text(path).splitlines()
    start = next((at for at, line in enumerate(lines) if _HEADER.search(line) and re.search(r"[,;\t|]", line)), None)
    if start is None:
        raise InputError(f'{path}: has no "patient" column. Start with the line "name,patient".')
    try:
        delimiter = csv.Sniffer().sniff(lines[start], delimiters=",;\t|").delimiter
        header, *rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise InputError(f"{path}: cannot be read ({error}). Save it as CSV.") from error
    titles = [_plain(title).replace("patientid", "patient") for title in header]
    if twice := [title for title in _FIELDS if titles.count(title) > 1]:
        raise InputError(f'{path}: has two "{twice[0]}" columns. Keep one.')
    return titles, [[cell.strip() for cell in row] + [""] * (len(titles) - len(row)) for row in rows]


def _by_spelling(names: Iterable[str]) -> dict[str, str]:
    """Cases by what a table may call them: also without nnU-Net's channel, or the zeros that a spreadsheet drops."""
    exact = {unicodedata.normalize("NFC", name): name for name in names}
    short = {spelling.removesuffix("_0000"): name for spelling, name in exact.items()}
    return {str(int(spelling)): name for spelling, name in short.items() if spelling.isdecimal()} | short | exact


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())
