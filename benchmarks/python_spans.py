"""The cost of `with span("a"): pass`, loop included, and of its equivalent in other profilers."""

import contextlib
import threading
import time
from functools import partial

import tickline
from harness import interleave

FAST_EVENTS = 1_000_000
SLOW_EVENTS = 30_000  # about the same time, for the peers that cost microseconds


def with_loop(marker, events):
    for _ in range(events):
        with marker("a"):
            pass


def argument_loop(marker, events):
    for index in range(events):
        with marker("a", index=index):
            pass


def call_loop(function, events):
    for _ in range(events):
        function()


def per_event(loop, marker, events, threads, profiler=contextlib.nullcontext):
    """Wall nanoseconds per event, over all the threads. Starting and stopping are not timed."""
    work = partial(loop, marker, events // threads)
    others = [threading.Thread(target=work) for _ in range(threads - 1)]
    with profiler():
        loop(marker, 100)
        began = time.perf_counter_ns()
        for thread in others:
            thread.start()
        work()
        for thread in others:
            thread.join()
        return (time.perf_counter_ns() - began) / (events // threads * threads)


def torch_contenders(threads):
    import torch
    from torch._C._profiler import _ExperimentalConfig, _RecordFunctionFast

    def profiler():
        config = _ExperimentalConfig(profile_all_threads=True) if threads > 1 else None
        return torch.profiler.profile(experimental_config=config)

    scope = partial(per_event, with_loop, torch.profiler.record_function, SLOW_EVENTS, threads)
    fast = partial(per_event, with_loop, _RecordFunctionFast, 5 * SLOW_EVENTS, threads, profiler)
    return {
        "torch record_function, recording": partial(scope, profiler),
        "torch _RecordFunctionFast, recording": fast,
        "torch record_function, not recording": scope,
    }


def viztracer_event(threads):
    from viztracer import VizTracer

    tracer = VizTracer(verbose=0, log_sparse=False, ignore_c_function=True)

    @contextlib.contextmanager
    def profiler():
        tracer.start()
        yield
        tracer.stop()
        tracer.clear()

    return per_event(with_loop, tracer.log_event, SLOW_EVENTS, threads, profiler)


def measure(report, replicates, threads):
    def ours(loop, marker, profiler=tickline.profile):
        return partial(per_event, loop, marker, FAST_EVENTS, threads, profiler)

    def nothing():
        pass

    contenders = {
        "span, recording": ours(with_loop, tickline.span),
        "span with an argument, recording": ours(argument_loop, tickline.span),
        "record_function, recording": ours(with_loop, tickline.record_function),
        "decorated call, recording": ours(call_loop, tickline.span(nothing)),
        "plain call": ours(call_loop, nothing, contextlib.nullcontext),
        "span, not recording": ours(with_loop, tickline.span, contextlib.nullcontext),
        "contextlib.nullcontext": ours(with_loop, contextlib.nullcontext, contextlib.nullcontext),
    }
    if report.has("torch"):
        contenders |= torch_contenders(threads)
    if report.has("viztracer"):
        contenders["viztracer log_event, recording"] = partial(viztracer_event, threads)

    cost = interleave(contenders, replicates)
    for name, nanoseconds in cost.items():
        report.figure(name, nanoseconds, "ns")
    if report.has("torch"):
        for peer, bound, stretch in (("record_function", 60, 85), ("_RecordFunctionFast", 6, None)):
            ratio = cost[f"torch {peer}, recording"] / cost["span, recording"]
            report.at_least(
                f"recording span, cheaper than torch's {peer}", ratio, bound, stretch=stretch
            )
    ratio = cost["span with an argument, recording"] / cost["span, recording"]
    report.at_most("span with an argument, against a plain span", ratio, 1.8)
    ratio = cost["span, not recording"] / cost["contextlib.nullcontext"]
    report.at_most("span when not recording, against nullcontext", ratio, 0.25)
