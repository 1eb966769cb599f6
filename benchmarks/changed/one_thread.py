# scale: parse=0.4
"""Nothing overlaps, so subtraction is right."""

import work


def parse():
    work.compute(work.either(25, 10))


def store():
    work.compute(10)


for _ in range(30):
    parse()
    store()
