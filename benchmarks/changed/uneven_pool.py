# scale: large=0.25
"""Only some of a pool's tasks change, so they land on other workers."""

from concurrent.futures import ThreadPoolExecutor, as_completed

import work


def large():
    work.pause(work.either(160, 40))


def small():
    work.pause(25)


def download(index):
    (large if index % 5 == 0 else small)()


with ThreadPoolExecutor(4) as pool:
    for future in as_completed([pool.submit(download, index) for index in range(80)]):
        future.result()
