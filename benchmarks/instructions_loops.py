"""What instructions.py runs under callgrind: `instructions_loops.py LIBRARY`."""

import contextlib
import ctypes
import os
import sys
import threading
from functools import partial

import tickline
from python_spans import argument_loop, call_loop, with_loop

EVENTS = 20_000
MARKER = "getppid"  # callgrind dumps its counts whenever this is called, and nothing else calls it


def empty_loop(events):
    for _ in range(events):
        pass


def nothing():
    pass


def native_loop(events):
    assert ctypes.PyDLL(sys.argv[1]).find_tickline() == 0
    ctypes.CDLL(sys.argv[1]).time_spans(events, 1)


# Each loop, with the options of the profile that records it.
LOOPS = {
    "empty loop": (empty_loop, None),
    "span, not recording": (partial(with_loop, tickline.span), None),
    "span": (partial(with_loop, tickline.span), {}),
    "span with an argument": (partial(argument_loop, tickline.span), {}),
    "decorated call": (partial(call_loop, tickline.span(nothing)), {}),
    "traced call": (partial(call_loop, nothing), {"calls": "own"}),
    "C++ span": (native_loop, {}),
}


def main():
    # Until a process has had a second thread, glibc's locks use no atomic instruction.
    threading.Thread(target=nothing).start()
    for name, (loop, options) in LOOPS.items():
        with (
            contextlib.nullcontext() if options is None else tickline.profile(**options) as profile
        ):
            for events in (EVENTS, EVENTS, 2 * EVENTS):  # the first warms up
                loop(events)
                os.getppid()
        if profile and len(profile.trace) < 4 * EVENTS:
            sys.exit(f"{name}: only {len(profile.trace)} spans were recorded")


if __name__ == "__main__":
    main()
