# scale: upload=3
"""The background work gets so slow that it becomes the bottleneck."""

from concurrent.futures import ThreadPoolExecutor

import work


def upload():
    work.pause(work.either(20, 60))


def render():
    work.compute_without_gil(40)


with ThreadPoolExecutor(1) as pool:
    for _ in range(20):
        sent = pool.submit(upload)
        render()
        sent.result()
