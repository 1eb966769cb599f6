"""A process for each core, all of them busy."""

import os
from concurrent.futures import ProcessPoolExecutor


def squares(count):
    total = 0
    for number in range(count):
        total += number * number
    return total


if __name__ == "__main__":
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        sum(pool.map(squares, [600_000] * 20 * os.cpu_count()))
