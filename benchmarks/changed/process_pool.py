# scale: crunch=0.5
"""Two processes compute, after and before some work of the parent."""

from concurrent.futures import ProcessPoolExecutor

import work


def crunch(item):
    work.compute(work.either(60, 30))
    return item


def prepare():
    work.compute(150)


if __name__ == "__main__":
    prepare()
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(crunch, range(30)))
    prepare()
