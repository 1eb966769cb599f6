# expect: code=queue_starved
"""The main thread parses each document before a worker may hash it."""

import functools
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

from fix import either

TEXT = json.dumps([list(map(str, range(100))) for _ in range(3000)])


@either(lambda function: function, functools.cache)
def parse():
    return len(json.loads(TEXT))  # at fault


def digest(size):
    return hashlib.sha256(bytes(1000 * size)).digest()


with ThreadPoolExecutor(4) as pool:
    futures = [pool.submit(digest, parse()) for _ in range(60)]
