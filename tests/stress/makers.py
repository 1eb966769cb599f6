"""Everything that records during the stress test, and an independent count of what it made."""

import asyncio
import contextlib
import ctypes
import itertools
import mmap
import multiprocessing
import os
import random
import signal
import subprocess
import sysconfig
import threading
import time
from pathlib import Path

import tickline

BATCH = 120
# Without a limit, a slow step lets the trace grow, which makes the next step slower still.
BATCHES_A_TURN = 12
PR_SET_PDEATHSIG = 1


class Ledger:
    """Spans about to begin, and spans that have ended. Each line has one writer at a time."""

    def __init__(self, makers):
        self._lines = {maker: 2 * at for at, maker in enumerate(makers)}
        self._counts = memoryview(mmap.mmap(-1, 16 * len(makers))).cast("q")

    @contextlib.contextmanager
    def making(self, maker, spans):
        self._counts[self._lines[maker]] += spans
        yield
        self._counts[self._lines[maker] + 1] += spans

    def begun(self):
        return {maker: self._counts[line] for maker, line in self._lines.items()}

    def ended(self):
        return {maker: self._counts[line + 1] for maker, line in self._lines.items()}


def maker_of(span_name):
    return "torch" if span_name.startswith("aten::") else span_name.partition(" ")[0]


def flat(name, spans=BATCH):
    for _ in range(spans):
        with tickline.span(name):
            pass


_changing = [[0], {"key": 0}]
_serial = itertools.count()


@tickline.span("python decorated")
def _decorated():
    raise LookupError


def nested():
    """Two threads run this, so they share the decorator's span and change each other's argument."""
    for index in range(BATCH // 4):
        _changing[0][:] = [str(index)] * (index % 5)
        _changing[1]["key"] = [index]
        with tickline.span("python outer", index=index), contextlib.suppress(LookupError):
            with tickline.record_function("python scope"), tickline.span("python in", x=_changing):
                _decorated()


def fresh_names():
    for _ in range(BATCH):
        with tickline.span(f"names {next(_serial)}"):
            pass


def fresh_code():
    exec(f"def function_{next(_serial)}(): flat('code span')\n", globals(), made := {})
    made.popitem()[1]()


def tasks():
    async def task():
        for _ in range(BATCH // 4):
            with tickline.span("asyncio step"):
                await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*(task() for _ in range(4)))

    asyncio.run(main())


def greenlets():
    import greenlet

    def run():
        for _ in range(BATCH // 4):
            with tickline.span("greenlet step"):
                greenlet.getcurrent().parent.switch()

    for each in [greenlet.greenlet(run) for _ in range(4)] * (BATCH // 4 + 1):
        each.switch()


def queue_on_a_new_thread():
    def consume():
        for ticket in tickets:
            with tickline.dequeue(ticket, "queue task"):
                tickline.counter("progress", 1)

    tickets = [tickline.enqueue("jobs") for _ in range(BATCH)]
    thread = threading.Thread(target=consume)
    thread.start()
    thread.join()


def native_burst(folder):
    includes = f"-I{tickline.get_include()}", "-isystem", sysconfig.get_path("include")
    source, path = Path(__file__).with_name("native.cpp"), f"{folder}/native.so"
    compiler = os.environ.get("CXX", "c++").split()
    command = [*compiler, "-std=c++17", "-shared", "-fPIC", "-pthread", *includes, source]
    subprocess.run([*command, "-o", path], check=True)
    assert ctypes.PyDLL(path).find_tickline() == 0
    library = ctypes.CDLL(path)
    return lambda: library.burst(2, 1000), 3002


def operators():
    import torch

    torch.set_num_threads(1)
    x, y = torch.ones(4), torch.ones(4)

    def batch():
        with torch.profiler.record_function("torch scope"):
            for _ in range(BATCH - 1):
                x.add_(y)

    return batch, BATCH


class Makers:
    """Threads, a child process, finalizers and a signal handler, all recording until closed."""

    def __init__(self, folder, with_torch, with_greenlets):
        batches = {
            "python": (nested, BATCH),
            "python too": (nested, BATCH),
            "names": (fresh_names, BATCH),
            "code": (fresh_code, BATCH),
            "asyncio": (tasks, BATCH),
            "queue": (queue_on_a_new_thread, BATCH),
            "native": native_burst(folder),
            "garbage": (self._litter, 0),
            **({"greenlet": (greenlets, BATCH)} if with_greenlets else {}),
            **({"torch": operators()} if with_torch else {}),
        }
        self.ledger = Ledger([*batches, "worker", "fork", "short", "finalizer", "handler"])
        self.on_next_signal = None
        self._pid = os.getpid()
        self._still = False
        self._finalizing = threading.Lock()

        forking = multiprocessing.get_context("fork")
        self._closed, self._turn = forking.RawValue("b"), forking.RawValue("q")
        self._locks = [forking.Lock(), *(threading.Lock() for _ in batches)]
        work = self._locks[0], "worker", lambda: flat("worker span"), BATCH
        self._runners = [forking.Process(target=self._repeat, args=work, daemon=True)] + [
            threading.Thread(target=self._repeat, args=(lock, maker, *batch), daemon=True)
            for lock, (maker, batch) in zip(self._locks[1:], batches.items(), strict=True)
        ]
        for runner in self._runners:
            runner.start()
        signal.signal(signal.SIGALRM, self._on_signal)
        self._on_signal()

    @contextlib.contextmanager
    def still(self):
        """Nothing records meanwhile, so the ledger is exact."""
        with contextlib.ExitStack() as held:
            for lock in self._locks:
                held.enter_context(lock)
            self._still = True
            held.callback(setattr, self, "_still", False)
            yield

    def next_turn(self):
        self._turn.value += 1
        time.sleep(0.005)

    def are_alive(self):
        return all(runner.is_alive() for runner in self._runners)

    def close(self):
        self._closed.value = True
        signal.setitimer(signal.ITIMER_REAL, 0)
        for runner in self._runners:
            runner.join()

    def _repeat(self, lock, maker, batch, spans):
        chance, turn, batches = random.Random(maker), 0, 0
        if os.getpid() != self._pid:
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # even if it hangs
        while not self._closed.value:
            if turn != self._turn.value:
                turn, batches = self._turn.value, 0
            if (batches := batches + 1) <= BATCHES_A_TURN:
                with lock, self.ledger.making(maker, spans):
                    batch()
            time.sleep(chance.uniform(0, 0.01))

    def _litter(self):
        for _ in range(20):
            _Garbage(self._finalize)

    def _finalize(self):
        if not self._still and os.getpid() == self._pid and self._finalizing.acquire(False):
            with self.ledger.making("finalizer", 2):
                flat("finalizer span", 2)
            self._finalizing.release()

    def _on_signal(self, *_):
        if not self._still:
            with self.ledger.making("handler", 2):
                flat("handler span", 2)
        if work := self.on_next_signal:
            work()
            self.on_next_signal = None
        if not self._closed.value:
            signal.setitimer(signal.ITIMER_REAL, 0.002)


class _Garbage:
    def __init__(self, finalize):
        self._finalize, self._cycle = finalize, self

    def __del__(self):
        self._finalize()
