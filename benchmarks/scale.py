"""From the last span to a table and a file, with all deferred work counted.

Every measurement is a fresh process. The spans have 200 names, nested four deep.
"""

import os
import tempfile
import time
from functools import partial

from harness import Report, in_fresh_process, interleave, memory_bytes, parser, reset_peak_memory

NAMES = [tuple(f"layer {group}.{depth}" for depth in range(4)) for group in range(50)]
MEGABYTE = 1e6


def record(marker, spans):
    for _ in range(spans // 200):
        for first, second, third, fourth in NAMES:
            with marker(first):
                with marker(second):
                    with marker(third):
                        with marker(fourth):
                            pass


def run(profiler_name, spans, export):
    # torch's side has these loaded by `import torch`, so load them beforehand on both sides.
    import numpy  # noqa: F401

    if profiler_name == "torch":
        from torch.profiler import profile
        from torch.profiler import record_function as marker
    else:
        from tickline import profile
        from tickline import span as marker

    baseline = reset_peak_memory()
    with profile() as recording:
        began = time.perf_counter()
        record(marker, spans)
        recorded = time.perf_counter()
        held = memory_bytes() - baseline
    stopped = time.perf_counter()
    result = {"record": recorded - began, "stop": stopped - recorded, "held": held}
    if export:
        with tempfile.TemporaryDirectory() as folder:
            recording.export_chrome_trace(path := f"{folder}/trace.json")
            return result | {"export": time.perf_counter() - stopped, "size": os.path.getsize(path)}
    rows = recording.key_averages()
    rows.table(sort_by="self_cpu_time_total")
    result |= {"table": time.perf_counter() - recorded, "peak": memory_bytes("VmHWM") - baseline}
    assert sum(row.count for row in rows if row.key.startswith("layer")) == spans
    return result


def against_torch(report, replicates):
    names = ["tickline", "torch"] if report.has("torch") else ["tickline"]
    contenders = {
        (name, export): partial(in_fresh_process, run, name, 500_000, export)
        for export in (False, True)
        for name in names
    }
    result = interleave(contenders, replicates)
    table, export = ({name: result[name, which] for name in names} for which in (False, True))
    for name in names:
        report.figure(f"{name}: stop plus table, 500,000 spans", table[name]["table"] * 1e3, "ms")
        report.figure(f"{name}: memory added by then", table[name]["peak"] / MEGABYTE, "MB")
        report.figure(
            f"{name}: Chrome export, straight after stop", export[name]["export"] * 1e3, "ms"
        )
        report.figure(f"{name}: size of that file", export[name]["size"] / MEGABYTE, "MB")
    if "torch" in names:
        for work, results, key, bound, stretch in (
            ("stop plus table, faster than torch.profiler", table, "table", 300, 1000),
            ("stop plus table, less memory than torch.profiler", table, "peak", 20, None),
            ("Chrome export, faster than torch.profiler", export, "export", 8, 10),
        ):
            ratio = results["torch"][key] / results["tickline"][key]
            report.at_least(work, ratio, bound, stretch=stretch)


def growth(report, replicates):
    sizes = 10_000, 100_000, 1_000_000, 10_000_000
    result = interleave(
        {n: partial(in_fresh_process, run, "tickline", n, False) for n in sizes}, replicates
    )
    each = {n: (result[n]["record"] + result[n]["table"]) / n * 1e9 for n in sizes}
    for spans in sizes:
        report.figure(f"record, stop and table, per span of {spans:,}", each[spans], "ns")
    million, most = sizes[-2:]
    report.at_most(
        "10 million spans, memory while recording", result[most]["held"] / most, 34, "B each"
    )
    report.at_most(
        "10 million spans, time per span against 1 million", each[most] / each[million], 1.5
    )


def main():
    arguments = parser(__doc__, replicates=3).parse_args()
    report = Report()
    against_torch(report, arguments.replicates)
    growth(report, arguments.replicates)
    report.show(arguments.json)


if __name__ == "__main__":
    main()
