"""The one error that users are meant to see."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something that the user gave cannot be used. The message is one line: the file, the cause and the cure."""


def monai_arguments() -> list[str] | None:
    """The words after ``python -m monai.bundle run``, if that is what this process is."""
    return sys.argv[2:] if sys.argv[1:2] == ["run"] and re.search(r"monai.bundle", sys.argv[0]) else None


@contextmanager
def exits_in_one_line() -> Iterator[None]:
    """For what a config calls: under MONAI's command, an ``InputError`` ends it with its line and no traceback."""
    try:
        yield
    except InputError as error:
        if monai_arguments() is None:
            raise
        raise SystemExit(f"lungseg: {error}") from None
