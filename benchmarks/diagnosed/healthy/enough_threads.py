"""Downloads that only wait, on plenty of threads."""

import time
from concurrent.futures import ThreadPoolExecutor


def download(number):
    time.sleep(0.2)
    return number


with ThreadPoolExecutor(32) as pool:
    for _ in range(4):
        sum(pool.map(download, range(48)))
