"""Threads share a counter under a lock, and wait outside it."""

import threading
import time

lock, seen = threading.Lock(), {}


def work():
    for number in range(200):
        time.sleep(0.004)
        with lock:
            seen[number] = seen.get(number, 0) + 1


threads = [threading.Thread(target=work) for _ in range(8)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
