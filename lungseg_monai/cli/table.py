"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

from lungseg_monai.text import printable


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> str:
    """The first ``text_columns`` are set to the left and the rest to the right. ``None`` shows as a dash."""
    lines = [["-" if cell is None else printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = ["<" if index < text_columns else ">" for index in range(len(header))]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, sides, widths, strict=True)).rstrip()
        for line in lines
    )
