# expect: code=queue_backlog
"""A pool of one thread compresses, which needs no GIL."""

import zlib
from concurrent.futures import ThreadPoolExecutor

from fix import either

TEXT = " ".join(map(str, range(100_000))).encode()


def pack(level):
    return len(zlib.compress(TEXT, level))  # at fault


with ThreadPoolExecutor(either(1, 2)) as pool:
    sum(pool.map(pack, [6] * 60))
