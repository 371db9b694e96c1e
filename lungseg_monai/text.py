"""Text that comes from users and files."""

from pathlib import Path

from lungseg_monai.errors import InputError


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
