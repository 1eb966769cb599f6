# expect: code=queue_backlog
"""Two threads work through downloads that only wait."""

import time
from concurrent.futures import ThreadPoolExecutor

from fix import either


def download(number):
    time.sleep(0.03)  # at fault
    return number


with ThreadPoolExecutor(either(2, 4)) as pool:
    sum(pool.map(download, range(60)))
