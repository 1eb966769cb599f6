# expect: code=queue_backlog name=download
"""Two threads work through downloads that only wait."""

import time
from concurrent.futures import ThreadPoolExecutor


def download(number):
    time.sleep(0.03)
    return number


with ThreadPoolExecutor(2) as pool:
    sum(pool.map(download, range(60)))
