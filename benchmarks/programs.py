"""Whole programs: capture folders, long runs, many threads, a small budget and sudden death."""

import json
import mmap
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial

import tickline
from harness import Report, in_fresh_process, interleave, memory_bytes, parser, reset_peak_memory
from python_spans import per_event, with_loop
from scale import MEGABYTE, record


def into_folder(report, replicates):
    def cost(on_disk):
        with tempfile.TemporaryDirectory() as folder:
            profiler = partial(tickline.profile, capture_dir=folder if on_disk else None)
            return per_event(with_loop, tickline.span, 3_000_000, 1, profiler)

    result = interleave(
        {"memory": partial(cost, False), "capture_dir": partial(cost, True)}, replicates
    )
    for place, nanoseconds in result.items():
        report.figure(f"a span into {place}", nanoseconds, "ns")
    report.at_most(
        "a span into capture_dir, against memory", result["capture_dir"] / result["memory"], 1.3
    )


def record_growth(spans, options, export=None):
    profile = tickline.profile(**options)
    baseline = reset_peak_memory()
    with profile:
        record(tickline.span, spans)
    recording = memory_bytes("VmHWM") - baseline
    if export:
        profile.export_chrome_trace(export)
    return recording / MEGABYTE, (memory_bytes("VmHWM") - baseline) / MEGABYTE


def long_run(report):
    spans = 100_000_000
    with tempfile.TemporaryDirectory() as folder:
        growth, _ = in_fresh_process(record_growth, spans, {"capture_dir": folder})
        began = time.perf_counter()
        command = [sys.executable, "-m", "tickline", "table", "--json", folder]
        table = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert sum(row["count"] for row in json.load(table.stdout)["rows"]) == spans
        usage = os.wait4(table.pid, 0)[2]
        report.figure("table of 100 million spans", time.perf_counter() - began, "s")
    report.at_most("100 million spans into capture_dir, growth in memory", growth, 100, "MB")
    report.at_most("table of those, peak memory", usage.ru_maxrss * 1024 / MEGABYTE, 1000, "MB")


def small_budget(report):
    budget = 64 << 20
    recording, exporting = in_fresh_process(
        record_growth, 20_000_000, {"max_bytes": budget}, os.devnull
    )
    report.at_most(
        "20 million spans in a 64 MiB budget, growth in memory", recording, budget / MEGABYTE, "MB"
    )
    report.figure(
        "20 million spans in a 64 MiB budget, growth by the export's end", exporting, "MB"
    )


def thread_growth():
    """The memory that recording adds while all the threads are alive."""
    ready, recorded = threading.Barrier(1001), threading.Barrier(1001)

    def work():
        for _ in range(2):
            ready.wait()
            with_loop(tickline.span, 10)
            recorded.wait()
        ready.wait()

    for _ in range(1000):
        threading.Thread(target=work).start()
    profile = tickline.profile()
    ready.wait()
    recorded.wait()
    baseline = reset_peak_memory()
    with profile:
        ready.wait()
        recorded.wait()
    growth = memory_bytes("VmHWM") - baseline
    ready.wait()
    assert len(profile.trace) == 10_000
    return growth / MEGABYTE


def short_threads_on_disk():
    def work():
        with tickline.span("work"):
            pass

    with tempfile.TemporaryDirectory() as folder:
        with tickline.profile(capture_dir=folder, calls="own"):
            for _ in range(100_000):
                thread = threading.Thread(target=work)
                thread.start()
                thread.join()
        assert {row.key: row.count for row in tickline.summarize(folder)}["work"] == 100_000
        return sum(file.stat().st_blocks * 512 for file in os.scandir(folder)) / MEGABYTE


def sudden_deaths(report):
    """Each process counts its finished spans in shared memory, and is killed.

    Its folder must have them all.
    """
    choose, lost, unopened = random.Random(0), 0, 0
    for _ in range(200):
        state = memoryview(mmap.mmap(-1, 16)).cast("q")
        with tempfile.TemporaryDirectory() as folder:
            if (pid := os.fork()) == 0:
                tickline.profile(capture_dir=folder).start()
                state[0] = 1
                while True:
                    with tickline.span(f"name {state[1] % 3000}", number=state[1]):
                        pass
                    state[1] += 1
            while not state[0]:
                pass
            time.sleep(10 ** choose.uniform(-5, -1))
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            try:
                trace = tickline.load(folder)
            except tickline.TicklineError:
                unopened += 1
                continue
            clipped = sum(note.count for note in trace.notes if note.code == "clipped_spans")
            lost += max(state[1] - (len(trace) - clipped), 0)
    report.at_most("killed at 200 random moments, spans lost", lost, 0, "")
    report.at_most("killed at 200 random moments, folders that do not open", unopened, 0, "")


def main():
    arguments = parser(__doc__, replicates=9).parse_args()
    report = Report()
    into_folder(report, arguments.replicates)
    long_run(report)
    small_budget(report)
    report.at_most("1,000 threads of ten spans each", in_fresh_process(thread_growth), 32, "MB")
    on_disk = in_fresh_process(short_threads_on_disk)
    report.at_most("100,000 short threads, on disk", on_disk, 64, "MB")
    sudden_deaths(report)
    report.show(arguments.json)


if __name__ == "__main__":
    main()
