# scale: prepare=0.1
"""Four threads take turns at a lock, so it gains nothing that their other work gets faster."""

from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import work

lock = Lock()


def prepare():
    work.pause(work.either(20, 2))


def handle(_):
    prepare()
    with lock:
        work.pause(10)


with ThreadPoolExecutor(4) as pool:
    list(pool.map(handle, range(100)))
