"""Freed memory, handed back to the system."""

import ctypes
import sys
from contextlib import suppress


def release_memory() -> None:
    """glibc keeps what a stage has freed, some 200 MB, though the next stage's large arrays cannot use it."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # Other C libraries have no such call.
            ctypes.CDLL(None).malloc_trim(0)
