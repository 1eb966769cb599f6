# expect: code=lock_contention
"""Threads keep a lock while they upload what they have counted."""

import threading
import time

from fix import FIXED

lock, totals = threading.Lock(), []


def upload():
    time.sleep(0.006)


def work():
    for _ in range(50):
        time.sleep(0.002)
        with lock:  # at fault
            totals.append(1)
            if not FIXED:
                upload()
        if FIXED:
            upload()


threads = [threading.Thread(target=work) for _ in range(5)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
