"""Keeps the process from holding memory that it does not use."""

import ctypes
import math
import mmap
import sys
from contextlib import suppress

import numpy as np


def blank_mask(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros in uint8, of which only the rows that are written take memory. NumPy's own take it 2 MB at a time."""
    return np.frombuffer(mmap.mmap(-1, math.prod(shape), access=mmap.ACCESS_COPY), np.uint8).reshape(shape)


def release_memory() -> None:
    """glibc keeps what a stage has freed, some 200 MB, though the next stage's large arrays cannot use it."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # Other C libraries have no such call.
            ctypes.CDLL(None).malloc_trim(0)
