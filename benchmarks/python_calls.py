"""Time added to a Python call, beside cProfile and whichever other tracers are installed."""

import contextlib
import cProfile
import sys
import tempfile
import time
from functools import partial

import tickline
from harness import in_fresh_process, interleave

CALLS = 1_000_000


def callee():
    pass


def loop(calls):
    for _ in range(calls):
        callee()


@contextlib.contextmanager
def viztracer():
    from viztracer import VizTracer

    tracer = VizTracer(verbose=0, tracer_entries=CALLS + 10_000)
    tracer.start()
    yield
    tracer.stop()


@contextlib.contextmanager
def trace0():
    import trace0

    with tempfile.TemporaryDirectory() as folder, trace0.Tracer(f"{folder}/trace.pb", "protobuf"):
        yield


TRACERS = {
    "none": contextlib.nullcontext,
    "tickline": partial(tickline.profile, calls="own"),
    "cProfile": cProfile.Profile,
    "viztracer": viztracer,
    "trace0": trace0,
}


def per_call(tracer):
    with TRACERS[tracer]():
        loop(1000)
        began = time.perf_counter_ns()
        loop(CALLS)
        return (time.perf_counter_ns() - began) / CALLS


def measure(report, replicates):
    monitoring = hasattr(sys, "monitoring")
    peers = ["cProfile", *filter(report.has, ["viztracer", "trace0"][: 1 + monitoring])]
    # Each runs in its own process, since a tracer changes the code that it has instrumented.
    names = "none", "tickline", *peers
    cost = interleave(
        {name: partial(in_fresh_process, per_call, name) for name in names}, replicates
    )
    added = {name: cost[name] - cost["none"] for name in names[1:]}
    for name, nanoseconds in added.items():
        report.figure(f"{name}: added to a Python call", nanoseconds, "ns")
    bounds = (
        {"cProfile": 0.55, "trace0": 1.2} if monitoring else {"cProfile": 0.9, "viztracer": 0.7}
    )
    for peer in filter(bounds.get, peers):
        work = f"added to a call on Python 3.{sys.version_info.minor}, against {peer}"
        stretch = 1 if peer == "trace0" else None
        report.at_most(work, added["tickline"] / added[peer], bounds[peer], stretch=stretch)
