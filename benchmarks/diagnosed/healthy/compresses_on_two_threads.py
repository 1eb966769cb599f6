"""Two threads keep two cores busy, without the GIL."""

import zlib
from concurrent.futures import ThreadPoolExecutor

TEXT = " ".join(map(str, range(100_000))).encode()
with ThreadPoolExecutor(2) as pool:
    sum(map(len, pool.map(zlib.compress, [TEXT] * 80)))
