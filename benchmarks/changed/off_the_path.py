# scale: upload=0.2
"""An upload in the background is shorter than the work beside it."""

from concurrent.futures import ThreadPoolExecutor

import work


def upload():
    work.pause(work.either(30, 6))


def render():
    work.compute(45)


with ThreadPoolExecutor(1) as pool:
    for _ in range(20):
        sent = pool.submit(upload)
        render()
        sent.result()
