"""Put a case's files in place, or take them away, without harm to the user's own.

A folder that holds only our files moves in one rename. One that the user has put files in stays where it is, and then
``report.json`` is the first to go and the last to come.
"""

import os
from collections.abc import Collection, Iterator
from itertools import count
from pathlib import Path

from lungseg_monai.cohort.receipt import RECEIPT, REPORT, Receipt


def withdraw(folder: Path, to: Path, *, edits: Collection[Path]) -> list[str]:
    """Move our files, if there are any, into the new folder ``to``. ``edits`` stay. Returns notes for the user."""
    receipt = Receipt.of(folder)
    if receipt is None:
        return []
    present = _report_last(folder)[::-1]
    ours = [path for path in present if receipt.wrote(path)]
    if ours == present and not _must_stay(folder):
        folder.rename(to)
        return []
    to.mkdir()
    for path in ours:
        path.rename(to / path.name)
    return [keep_aside(path) for path in present if path.name in receipt.files and path not in {*ours, *edits}]


def install(draft: Path, folder: Path) -> list[str]:
    """Move a finished draft's files to ``folder``, which holds none of ours. Returns notes for the user."""
    if not folder.exists():
        draft.rename(folder)
        return []
    files = _report_last(draft)
    notes = [keep_aside(folder / path.name) for path in files if os.path.lexists(folder / path.name)]
    for path in (draft / RECEIPT, *files):
        path.replace(folder / path.name)
    return notes


def keep_aside(path: Path, why: str = "holds changes that lungseg did not make") -> str:
    """Rename a user's file that has one of our names, and say so."""
    places = (path.with_name(f"{prefix}-{path.name}") for prefix in numbered("edited"))
    place = next(place for place in places if not os.path.lexists(place))
    path.rename(place)
    return f"{path} {why}, so it is kept as {place.name}."


def numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def _report_last(folder: Path) -> list[Path]:
    return sorted((path for path in folder.iterdir() if path.name != RECEIPT), key=lambda path: path.name == REPORT)


def _must_stay(folder: Path) -> bool:
    return folder.is_symlink() or Path.cwd() == folder.resolve()
