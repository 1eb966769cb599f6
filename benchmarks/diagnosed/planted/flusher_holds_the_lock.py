# expect: code=lock_contention
"""A background thread writes a buffer out while it holds the lock that writers need."""

import threading
import time

from fix import either

lock, buffer = threading.Lock(), []


def flush():
    while True:
        with lock:
            buffer.clear()
            time.sleep(either(0.04, 0))
        time.sleep(either(0.01, 0.05))


def produce():
    for number in range(200):
        time.sleep(0.002)
        with lock:  # at fault
            buffer.append(number)


threading.Thread(target=flush, daemon=True).start()
produce()
