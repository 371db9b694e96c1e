"""Work on slices or slabs, shared among the CPU's cores.

torch's own threads meet after every operation. On small arrays that gains little, and on a busy machine, where one of
them is often not running, it takes many times as long as one thread would. Here each thread takes whole slices.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import torch

_MOST = 8  # More would mostly wait for Python's lock.


def for_each[Item](work: Callable[[Item], object], items: Iterable[Item]) -> None:
    """Calls ``work`` on every item, in no fixed order, on as many threads as torch may use, without gradients."""
    items, threads = list(items), min(torch.get_num_threads(), _MOST)
    if threads == 1 or len(items) < 2:
        for item in items:
            work(item)
        return
    mode = torch.inference_mode if torch.is_inference_mode_enabled() else torch.no_grad  # Each thread has its own.
    pool = _pool(threads, os.getpid())
    futures = [pool.submit(mode()(work), item) for item in items]
    try:
        wait(futures, return_when="FIRST_EXCEPTION")
    finally:
        wait([future for future in futures if not future.cancel()])
    for future in futures:
        if not future.cancelled():
            future.result()


@cache
def _pool(threads: int, _process: int) -> ThreadPoolExecutor:
    """In its threads torch runs on one core. A forked process needs a pool of its own."""
    everyone, before = threading.Barrier(threads), torch.get_num_threads()

    def start(_: int) -> None:
        torch.get_num_threads()  # The first call in a thread sets that thread's number.
        torch.set_num_threads(1)
        everyone.wait()

    pool = ThreadPoolExecutor(threads, "slices")
    list(pool.map(start, range(threads)))
    torch.set_num_threads(before)  # The last number that was set is also that of every later thread.
    return pool
