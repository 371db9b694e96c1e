"""The progress bar of every command."""

import threading

from tqdm import tqdm


class Bar(tqdm):
    """tqdm's own lock is shared between processes, and starts another Python to look after it."""


Bar.set_lock(threading.RLock())
