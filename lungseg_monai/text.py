"""Text that comes from users and files."""


def printable(text: str) -> str:
    """A file name or a DICOM tag with nothing left that a terminal would obey."""
    return "".join(character if character.isprintable() else "?" for character in text)
