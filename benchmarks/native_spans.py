"""A span from another extension's C++."""

import ctypes
import tempfile
from functools import partial

import tickline
from harness import HERE, compile_cpp, interleave

SPANS = 5_000_000


def measure(report, replicates, threads):
    with tempfile.TemporaryDirectory() as folder:
        _measure_spans(report, replicates, sorted({1, 2, threads}), folder)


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
