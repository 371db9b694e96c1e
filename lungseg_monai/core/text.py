"""Text that comes from users and files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from lungseg_monai.core.errors import InputError


def read_text(path: Path) -> str:
    """A file that a person saved, in Unicode or in Windows' western code page."""
    from charset_normalizer import from_path

    match = from_path(path, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], threshold=10).best()
    if match is None:
        raise InputError(f"{path}: is not text in a known encoding. Save it in UTF-8.")
    return str(match)


def printable(text: str) -> str:
    """A file name or a DICOM tag with nothing left that a terminal would obey."""
    return "".join(character if character.isprintable() else "?" for character in text)


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> str:
    """The first ``text_columns`` are set to the left and the rest to the right. ``None`` shows as a dash."""
    lines = [["-" if cell is None else printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = ["<" if index < text_columns else ">" for index in range(len(header))]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, sides, widths, strict=True)).rstrip()
        for line in lines
    )
