"""Tells glibc when to give freed memory back to the system, and when to keep it."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_IS_GLIBC = platform.libc_ver()[0] == "glibc"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LARGEST_IN_HEAP = 32 * 2**20  # as far as glibc raises its own threshold


def release_memory() -> None:
    """glibc keeps what a stage has freed, some 200 MB, though the next stage's large arrays cannot use it."""
    if _IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def share_one_heap() -> None:
    """With a heap each, no thread could use the memory that another has freed."""
    if _IS_GLIBC:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """For a loop whose every turn frees its arrays and asks for the same again, which the kernel would map anew."""
    if not _IS_GLIBC:
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, _LARGEST_IN_HEAP)
    mallopt(_M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_IN_HEAP)
        release_memory()
