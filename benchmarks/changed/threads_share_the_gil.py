# scale: parse=0.25
"""Two threads run Python code. One's work gets faster, which leaves the GIL to the other."""

import threading

import work


def parse():
    work.count(work.either(400_000, 100_000))


def render():
    work.count(400_000)


def repeat(function):
    for _ in range(50):
        function()


threads = [threading.Thread(target=repeat, args=[x]) for x in (parse, render)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
