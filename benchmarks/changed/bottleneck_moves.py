# scale: consume=0.25
"""A consumer gets so fast that its producer becomes the bottleneck."""

import queue
import threading

import work


def produce(item):
    work.pause(20)
    return [item]


def consume(item):
    work.pause(work.either(40, 10))


def producer(items):
    for item in range(30):
        items.put(produce(item))
    items.put(None)


items = queue.Queue(maxsize=4)
thread = threading.Thread(target=producer, args=(items,))
thread.start()
while (item := items.get()) is not None:
    consume(item)
thread.join()
