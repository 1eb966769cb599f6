# expect: code=too_few_cores
"""Two processes compress, in a job that was given one core."""

import os
import zlib
from concurrent.futures import ProcessPoolExecutor

from fix import either

TEXT = " ".join(map(str, range(100_000))).encode()


def pack(level):
    return len(zlib.compress(TEXT, level))  # at fault


os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: either(1, 2)])
with ProcessPoolExecutor(2) as pool:
    sum(pool.map(pack, [6] * 60))
