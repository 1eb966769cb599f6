"""A span from another extension's C++, and the queue under it."""

import ctypes
import json
import subprocess
import tempfile
import time
from functools import partial

import tickline
from harness import HERE, ROOT, compile_cpp, interleave

SPANS = 5_000_000
RECORDS = 20_000_000
RECLAIM_SECONDS = 2.5  # a hypervisor may take back memory that has been free for this long


def measure(report, replicates, threads):
    with tempfile.TemporaryDirectory() as folder:
        _measure_spans(report, replicates, sorted({1, 2, threads}), folder)
        _measure_queue(report, replicates, folder)


def _measure_spans(report, replicates, thread_counts, folder):
    source = HERE / "cpp" / "span_bench.cpp"
    path = compile_cpp(
        f"{folder}/spans.so", source, "-shared", "-fPIC", f"-I{tickline.get_include()}"
    )
    assert ctypes.PyDLL(path).find_tickline() == 0
    library = ctypes.CDLL(path)  # whose calls release the GIL
    library.time_spans.restype = library.time_clock_reads.restype = ctypes.c_double

    def spans(threads):
        with tickline.profile() as profile:
            cost = library.time_spans(SPANS, threads)
        assert len(profile.trace) == SPANS * threads
        return cost

    for threads in thread_counts:
        where = f"on {threads} thread{'s' * (threads > 1)}"
        clock = partial(library.time_clock_reads, SPANS, threads)
        cost = interleave({"span": partial(spans, threads), "clock": clock}, replicates)
        report.figure(f"C++ span, {where}", cost["span"], "ns")
        report.figure(f"two bare clock reads, {where}", cost["clock"], "ns")
        report.at_most(
            f"C++ span against two clock reads, {where}", cost["span"] / cost["clock"], 2.2
        )


def _measure_queue(report, replicates, folder):
    core = ROOT / "csrc" / "core"
    sources = HERE / "cpp" / "queue_bench.cpp", core / "pages.cpp", core / "platform.cpp"
    program = compile_cpp(f"{folder}/queue_bench", *sources)

    def append(container, memory):
        return json.loads(subprocess.check_output([program, container, str(RECORDS), memory]))

    names = "AppendOnlyQueue", "std::deque", "std::vector"
    for memory in ("cold", "warm"):
        cost = interleave({name: partial(append, name, memory) for name in names}, replicates)
        for name in names:
            report.figure(f"append 16 bytes to {name}, {memory} memory", cost[name], "ns")
        for peer, bound in (("std::deque", 2.5), ("std::vector", 5)):
            work = f"queue append, faster than {peer}, {memory} memory"
            report.at_least(work, cost[peer] / cost[names[0]], bound)

    def cold(container):
        time.sleep(RECLAIM_SECONDS)
        return append(container, "cold")

    ratios = sorted(cold("std::deque") / cold(names[0]) for _ in range(10))
    work = "queue append after a pause, faster than std::deque, in 9 runs of 10"
    report.at_least(work, ratios[1], 1.5)
    report.figure("queue append after a pause, faster than std::deque, at best", ratios[-1], "x")
