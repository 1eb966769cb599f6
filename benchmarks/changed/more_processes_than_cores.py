# scale: resize=0.2
"""Four processes share two cores. Two get faster, and leave their cores to the others."""

import multiprocessing
import os

import work


def resize():
    work.compute(work.either(700, 140))


def encode():
    work.compute(700)


if __name__ == "__main__":
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    processes = [multiprocessing.Process(target=x) for x in (resize, encode, resize, encode)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
