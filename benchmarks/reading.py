"""Reading and analysing traces, as whole processes, interleaved with their peers.

Needs torch, 2 GB of scratch space and, for the first and last targets, cuda-large.json.gz in the
folder that TICKLINE_TEST_TRACES names. HolisticTraceAnalysis 0.5.0 needs pandas 2.1, and so an
environment of its own, whose interpreter --hta-python names.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import harness
import reading_inputs

TICKLINE = [sys.executable, "-m", "tickline"]
# It leaves without freeing what it built, so that only the load is timed.
JSON_LOAD = "import json, os, sys; trace = json.load(open(sys.argv[1])); os._exit(0)"
HTA_QUEUE = """
import sys
from hta.trace_analysis import TraceAnalysis
print(TraceAnalysis(trace_dir=sys.argv[1]).get_queue_length_summary(ranks=[1]))
"""
CUDA_LARGE = Path(os.environ.get("TICKLINE_TEST_TRACES", ""), "cuda-large.json.gz")


def run_once(command):
    """Seconds, and the peak memory of the process or of any child, whichever was largest."""
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{command} failed:\n{errors.read().decode(errors='replace')}")
    return {"seconds": seconds, "bytes": usage.ru_maxrss * 1024}


def compare(report, replicates, commands):
    """The median cost of each command, after one run that warms the caches."""
    contenders = {work: partial(run_once, command) for work, command in commands.items()}
    harness.interleave(contenders, 1)
    costs = harness.interleave(contenders, replicates)
    for work, cost in costs.items():
        report.figure(work, 1000 * cost["seconds"], "ms")
        report.figure(f"{work}, peak memory", cost["bytes"] / 1e6, "MB")
    return costs.values()


def made(path, maker, *sources):
    # This runs in its own process, because a child's peak memory starts from that of its parent.
    if not path.exists():
        harness.in_fresh_process(maker, *map(str, (*sources, path)))
    return path


def size_of(trace):
    return f"{trace.stat().st_size / 1e6:,.0f} MB"


def count_spans(trace):
    output = subprocess.check_output([*TICKLINE, "table", trace, "--raw", "--json"])
    return sum(row["count"] for row in json.loads(output)["rows"])


def against_hta(report, options):
    if not options.hta_python or not CUDA_LARGE.exists():
        report.absent.append("HolisticTraceAnalysis (see --hta-python and TICKLINE_TEST_TRACES)")
        return
    folder = options.scratch / "hta"
    folder.mkdir(exist_ok=True)
    trace = shutil.copyfile(CUDA_LARGE, folder / CUDA_LARGE.name)
    commands = {
        "queue on cuda-large": [*TICKLINE, "queue", trace],
        "HTA's load and queue summary": [options.hta_python, "-c", HTA_QUEUE, folder],
    }
    ours, theirs = compare(report, options.replicates, commands)
    report.at_least(
        "queue, times faster than HTA", theirs["seconds"] / ours["seconds"], 6, stretch=12
    )
    report.at_most("queue, memory over HTA's", ours["bytes"] / theirs["bytes"], 0.5)


def against_json_load(report, options):
    trace = made(options.scratch / "torch.json", reading_inputs.record_torch_trace)
    commands = {
        f"table on a torch trace of {size_of(trace)}": [*TICKLINE, "table", trace],
        "json.load of that": [sys.executable, "-c", JSON_LOAD, trace],
    }
    ours, theirs = compare(report, options.replicates, commands)
    report.at_least("table, times faster than json.load", theirs["seconds"] / ours["seconds"], 4)


def at_scale(report, options):
    small = made(options.scratch / "torch.json", reading_inputs.record_torch_trace)
    huge = made(options.scratch / "huge.json", reading_inputs.repeat_in_time, small)
    commands = {
        f"table on {size_of(trace)}": [*TICKLINE, "table", trace] for trace in (small, huge)
    }
    before, after = compare(report, options.replicates, commands)
    growth = (after["seconds"] / count_spans(huge)) / (before["seconds"] / count_spans(small))
    work = f"table on {size_of(huge)}"
    report.at_most(
        f"{work}, memory over the file's size", after["bytes"] / huge.stat().st_size, 0.5
    )
    report.at_most(f"{work}, time per event over that on {size_of(small)}", growth, 1.3)


def over_ranks(report, options):
    if not CUDA_LARGE.exists():
        report.absent.append("cuda-large.json.gz (see TICKLINE_TEST_TRACES)")
        return
    folder = made(options.scratch / "ranks", reading_inputs.copy_as_ranks, CUDA_LARGE)
    commands = {
        "queue on one rank": [*TICKLINE, "queue", folder / "rank-0.json.gz"],
        "queue on 64 ranks": [*TICKLINE, "queue", folder],
    }
    one, many = compare(report, 1, commands)
    report.at_most("64 ranks, largest process over one rank's", many["bytes"] / one["bytes"], 1.2)


BENCHMARKS = {"hta": against_hta, "json": against_json_load, "scale": at_scale, "ranks": over_ranks}


def main():
    parser = harness.parser(__doc__, replicates=5)
    parser.add_argument("--hta-python", help="a Python that has HolisticTraceAnalysis 0.5.0")
    parser.add_argument("--only", choices=BENCHMARKS, action="append")
    report = harness.Report()
    with harness.options_with_scratch(parser) as options:
        for name in options.only or BENCHMARKS:
            BENCHMARKS[name](report, options)
    report.show(options.json)


if __name__ == "__main__":
    main()
