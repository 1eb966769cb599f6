# expect: code=queue_starved name=parse
"""The main thread parses each document before a worker may hash it."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

TEXT = json.dumps([list(map(str, range(100))) for _ in range(3000)])


def parse():
    return len(json.loads(TEXT))


def digest(size):
    return hashlib.sha256(bytes(1000 * size)).digest()


with ThreadPoolExecutor(4) as pool:
    futures = [pool.submit(digest, parse()) for _ in range(60)]
