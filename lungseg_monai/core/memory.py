"""Keeps the process from holding memory that it does not use."""

import ctypes
import platform

_IS_GLIBC = platform.libc_ver()[0] == "glibc"
_M_ARENA_MAX = -8


def release_memory() -> None:
    """glibc keeps what a stage has freed, some 200 MB, though the next stage's large arrays cannot use it."""
    if _IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def share_one_heap() -> None:
    """With a heap each, no thread could use the memory that another has freed."""
    if _IS_GLIBC:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
