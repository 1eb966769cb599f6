# scale: fetch_orders=0.2
"""Three threads are joined, and the longest becomes the shortest."""

import threading

import work


def fetch_orders():
    work.pause(work.either(200, 40))


def fetch_users():
    work.pause(130)


def fetch_stock():
    work.pause(60)


def merge():
    work.compute(30)


for _ in range(5):
    threads = [threading.Thread(target=x) for x in (fetch_orders, fetch_users, fetch_stock)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    merge()
