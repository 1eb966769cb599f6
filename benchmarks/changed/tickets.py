# scale: resize=0.5
"""Plain threads take tasks that are marked with tickets."""

import queue
import threading

import work

import tickline


def resize():
    work.pause(work.either(40, 20))


def serve():
    while True:
        ticket = tasks.get()
        with tickline.dequeue(ticket):
            resize()
        tasks.task_done()


def scan():
    work.pause(9)


tasks = queue.Queue()
for _ in range(3):
    threading.Thread(target=serve, daemon=True).start()
with tickline.span("all"):
    for _ in range(80):
        scan()
        tasks.put(tickline.enqueue("images"))
    tasks.join()
