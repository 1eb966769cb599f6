# scale: simulate=2
"""Rounds of a multiprocessing pool get slower."""

import multiprocessing

import work


def simulate(item):
    work.pause(work.either(25, 50))
    return item


def combine():
    work.compute(60)


if __name__ == "__main__":
    with multiprocessing.Pool(3) as pool:
        for _ in range(5):
            pool.map(simulate, range(12), chunksize=1)
            combine()
