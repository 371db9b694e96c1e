"""Work that is done side by side. It pays where much of it releases the GIL, as NumPy, codecs and files do."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def side_by_side(first: Callable[[], Any], *others: Callable[[], Any]) -> list[Any]:
    """What each call returns. The first runs in this thread. All have ended when this returns or raises."""
    with ThreadPoolExecutor(len(others) or 1, "lungseg") as pool:
        futures = list(map(pool.submit, others))
        return [first(), *(future.result() for future in futures)]
