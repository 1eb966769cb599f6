# expect: code=gil_contention
"""A thread pool runs pure Python."""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from fix import FIXED


def count_primes(start):
    found = 0
    for number in range(start, start + 4000):
        for divisor in range(2, int(number**0.5) + 1):
            if number % divisor == 0:
                break
        else:
            found += 1
    return found


with ProcessPoolExecutor() if FIXED else ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(count_primes, range(1_000_000, 1_600_000, 4000))))
