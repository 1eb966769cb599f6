# scale: download=0.2
"""A pool's tasks wait and then run Python code, so the GIL limits what shorter waits can gain."""

from concurrent.futures import ThreadPoolExecutor

import work


def download():
    work.pause(work.either(50, 10))


def parse():
    work.count(600_000)


def fetch(_):
    download()
    parse()


with ThreadPoolExecutor(4) as pool:
    list(pool.map(fetch, range(80)))
