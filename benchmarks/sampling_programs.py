"""Programs whose time is known, for sampling.py. Run alone, it runs one and prints JSON.

Those in SHARES give the seconds that their own timers saw in each function, and those in STATES the
seconds that their main threads spent in each state.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from collections import Counter

SECONDS = 10  # 2,000 samples
DATA = os.urandom(20_000) * 4


def timed(*phases):
    spent, end = Counter(), time.perf_counter() + SECONDS
    while (began := time.perf_counter()) < end:
        for name, phase in phases:
            phase()
            spent[name] += (now := time.perf_counter()) - began
            began = now
    return spent


def named(*functions):
    return [(function.__name__, function) for function in functions]


def add_one(x):
    return x + 1


def add_two(x):
    return add_one(add_one(x))


def numbers(count):
    for x in range(count):
        yield x * x


def evens(values):
    for x in values:
        if x % 2 == 0:
            yield x


def calls():
    for x in range(10_000):
        add_two(x)


def generators():
    return sum(evens(numbers(10_000)))


def loop():
    total = 0
    for x in range(20_000):
        total += x * x
    return total


def native():
    return zlib.compress(DATA)


def until(phase_ns, period_ns=5_000_000):
    """Spins to the next moment of this phase, so that the loop never drifts against the clock."""
    end = (time.monotonic_ns() - phase_ns) // period_ns * period_ns + period_ns + phase_ns
    while time.monotonic_ns() < end:
        pass


def first_fifth():
    until(1_000_000)


def other_fifths():
    until(0)


SHARES = {
    "tiny calls": lambda: timed(*named(calls, loop, native)),
    "generators": lambda: timed(*named(generators, loop, native)),
    "the sampler's period": lambda: timed(*named(first_fifth, other_fifths)),
}


def lines_of_nanoseconds():
    end = time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        for x in range(10_000):
            y = (x & 7) + (x & 3) + (x & 1) + (x & 15)
            add_two(y)
    return {}


def generators_of_microseconds():
    def parts():
        for word in "alpha", "beta", "gamma":
            letters = sorted(word)
            yield letters, sum(range(20))

    end = time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        for _ in range(100):
            for _ in parts():
                sum(range(10))
    return {}


def coroutines_of_a_microsecond():
    async def inner():
        sorted(range(20))
        sum(range(20))

    async def middle():
        await inner()
        sum(range(20))

    async def outer():
        end = time.perf_counter() + SECONDS
        while time.perf_counter() < end:
            for _ in range(100):
                await middle()
                sum(range(20))

    asyncio.run(outer())
    return {}


SHORT_LINES = {
    "lines of nanoseconds": lines_of_nanoseconds,
    "generators of microseconds": generators_of_microseconds,
    "coroutines of a microsecond": coroutines_of_a_microsecond,
}


def waits():
    near, far = socket.socketpair()
    echo = "import os, time\nwhile os.read(0, 1): time.sleep(0.007); os.write(0, b'x')"
    child = subprocess.Popen([sys.executable, "-c", echo], stdin=far)
    far.close()
    spent = timed(
        ("running", lambda: sum(range(400_000))),
        ("sleep", lambda: time.sleep(0.011)),
        ("lock", lambda: threading.Event().wait(0.005)),
        ("socket", lambda: (near.send(b"x"), near.recv(1))),
        ("child", lambda: subprocess.run(["sleep", "0.013"])),
    )
    near.close()
    child.wait()
    return spent


def off_core(state, work):
    began, on_cpu = time.perf_counter(), time.thread_time()
    timed(("", work))
    running = time.thread_time() - on_cpu
    return {"running": running, state: time.perf_counter() - began - running}


def disk():
    with tempfile.TemporaryFile(buffering=0, dir=os.path.dirname(__file__)) as file:
        return off_core("file", lambda: (file.seek(0), file.write(DATA), os.fsync(file)))


def naps():
    return off_core("sleep", lambda: (sum(range(2000)), time.sleep(20e-6)))


def gil():
    for _ in range(2):
        threading.Thread(target=timed, args=named(loop)).start()
    return off_core("core" if "t" in sys.abiflags else "gil", loop)


def one_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for _ in range(2):
        if os.fork() == 0:
            timed(*named(loop))
            os._exit(0)
    return off_core("core", loop)


SHORT_WAITS = {"fsync": disk, "short sleeps": naps}
STATES = {"five kinds of wait": waits, "the GIL": gil, "one core": one_core} | SHORT_WAITS


def descend(depth, work):
    return descend(depth - 1, work) if depth else work()


def descend_through_c(depth, work):
    return next(map(descend_through_c, [depth - 1], [work])) if depth else work()


def sampler_share(work):
    from tickline import _recorder

    def cpu_seconds():
        with open(f"/proc/{_recorder.sampler_of(_recorder.active()).pid}/schedstat") as file:
            return int(file.read().split()[0]) / 1e9

    began, before = time.perf_counter(), cpu_seconds()
    timed(("", work))
    return {"share": (cpu_seconds() - before) / (time.perf_counter() - began)}


def beside_idle_threads(depth):
    for _ in range(200):
        threading.Thread(target=descend, args=[depth, threading.Event().wait], daemon=True).start()
    return sampler_share(loop)


def library(name):
    import libraries

    return sampler_share(libraries.WORK[name]())


LOADS = {
    "one busy thread": lambda: sampler_share(calls),
    "sympy": lambda: library("sympy"),
    "docutils": lambda: library("docutils"),
    "200 idle threads": lambda: beside_idle_threads(0),
    "200 idle threads, each 500 deep": lambda: beside_idle_threads(500),
    "a stack 500 deep": lambda: descend(500, lambda: sampler_share(calls)),
    "a stack 500 deep through C": lambda: descend_through_c(500, lambda: sampler_share(calls)),
}

if __name__ == "__main__":
    sys.setrecursionlimit(5000)
    print(json.dumps((SHARES | STATES | LOADS | SHORT_LINES)[sys.argv[1]]()))
