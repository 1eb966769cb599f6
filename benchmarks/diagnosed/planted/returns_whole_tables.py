# expect: code=pickling
"""Workers return their rows, of which the parent needs only the number."""

from concurrent.futures import ProcessPoolExecutor

from fix import FIXED

ROWS = [{"id": number, "name": f"user {number}"} for number in range(40_000)]


def select(divisor):
    rows = [row for row in ROWS if row["id"] % divisor]
    return len(rows) if FIXED else rows


with ProcessPoolExecutor(2) as pool:
    for found in pool.map(select, range(2, 60)):  # at fault
        print(found if FIXED else len(found))
