"""Traces of threads that follow an exact schedule, with the samples that a sampler would take."""

from contextlib import contextmanager

import numpy as np

from support.traces import HOST, TraceBuilder
from tickline._model import waits
from tickline._model.kinds import Kind
from tickline._model.samples import ROW_COLUMNS, STATE_NAMES, Frame, Samples
from tickline._model.tracks import Track

MS = 1_000_000
MAIN = HOST.pid


class Schedule:
    """Times are in milliseconds. The main thread starts the others at 0, and joins them all."""

    def __init__(self):
        self.builder, self._rows, self._stacks, self._ends = TraceBuilder(), [], {}, {}

    def then(self, thread, length, stack, state="running", *, holds_gil=False, turns=0):
        """`stack` is as in "main:3 save:12 dump", whose last word may be what the line calls."""
        start = self._ends.get(thread, 0)
        self._ends[thread] = start + length
        frames = [word.partition(":") for word in stack.split()]
        called = "" if frames[-1][2] else frames.pop()[0]
        node = -1
        for at, (function, _, line) in enumerate(frames, 1):
            frame = Frame(function, "app.py", int(line), called * (at == len(frames)), True, False)
            node = self._stacks.setdefault((node, frame), len(self._stacks))
            name = f"{function} (app.py:1)"
            self.builder.span(name, start * MS, (start + length) * MS, Kind.CALL, thread)
        track = self.builder.tracks[Track(HOST, thread, f"thread {thread}")]
        for time in range(start, start + length):
            row = time * MS, MS, track, 1, STATE_NAMES.index(state), node, -1, holds_gil
            self._rows.append((*row, turns * (time == start)))
        return self

    @contextmanager
    def span(self, name):
        """Around what the main thread is given meanwhile."""
        start = self._ends.get(MAIN, 0)
        yield
        self.builder.span(name, start * MS, self._ends[MAIN] * MS, thread=MAIN)

    def step(self, number):
        return self.span(f"ProfilerStep#{number}")

    def build(self, cores=2, quota=None, ranks=1, **metadata):
        if others := sorted(self._ends.keys() - {MAIN}):
            began, end = self._ends.get(MAIN, 0), max(self._ends.values())
            self.then(MAIN, end - began, "main:90 Thread.join", "lock") if end > began else None
            self.builder.mark(
                waits.BEGINS, began * MS + 1, Kind.WAIT, MAIN
            ) if end > began else None
            self.builder.mark(waits.ENDS, end * MS, Kind.WAIT, MAIN)
            for thread in others:
                self.builder.mark(waits.HAS_JOINED, end * MS, Kind.WAIT, MAIN, value=float(thread))
        pairs = zip(zip(*self._rows, strict=True), ROW_COLUMNS.values(), strict=True)
        parent, of_node = zip(*self._stacks, strict=True)
        frames = list(dict.fromkeys(of_node))
        stacks = np.array(parent, np.int32), np.array(list(map(frames.index, of_node)), np.int32)
        samples = Samples(*(np.array(*pair) for pair in pairs), *stacks, frames, []).in_order()
        stated = {"allowed": cores, "quota": quota, "ranks": ranks}
        metadata |= {"cores": stated, "traced_calls": "own"}
        return self.builder.build(samples=samples, metadata=metadata)


def taking_turns(stacks, rounds, wait, **running):
    """Each thread runs its stack for 5 ms, and then waits in this state while the others do."""
    schedule = Schedule()
    for turn in range(rounds * len(stacks)):
        for at, stack in enumerate(stacks):
            if at == turn % len(stacks):
                schedule.then(at + 1, 5, stack, **running)
            else:
                schedule.then(at + 1, 5, stack, wait)
    return schedule


def queueing_at_a_lock(threads, rounds, outside, inside, sleep="sleep"):
    """Each thread sleeps outside a lock, waits for that at line 11, and then sleeps inside it."""
    schedule, free_at, now = Schedule(), 0, [0] * threads
    for _ in range(rounds):
        for at in range(threads):
            schedule.then(at + 1, outside, f"handle:10 prepare:20 {sleep}", "sleep")
            if (waited := free_at - now[at] - outside) > 0:
                schedule.then(at + 1, waited, "handle:11", "lock")
            schedule.then(at + 1, inside, f"handle:12 store:30 {sleep}", "sleep")
            now[at] = free_at = max(free_at, now[at] + outside) + inside
    return schedule
