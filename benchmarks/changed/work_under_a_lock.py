# scale: store=0.25
"""Four threads take turns at a lock, and what they do under it gets faster."""

from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import work

lock = Lock()


def store():
    work.pause(work.either(16, 4))


def handle(_):
    work.pause(4)
    with lock:
        store()


with ThreadPoolExecutor(4) as pool:
    list(pool.map(handle, range(100)))
