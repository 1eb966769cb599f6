"""Whole libraries with all their calls traced, with and without an overhead budget.

Each figure comes from a fresh process. It needs Python 3.12 or later to meet its targets.
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from harness import HERE, Report, interval_of, parser
from libraries import WORK
from tickline._record.sources.call_cost import whole_call_ns

BUDGETED, UNLIMITED = "tickline, 2%", "tickline"
PEERS = ["py-spy", "pyinstrument", "viztracer"]


def run(library, profiler):
    command = [sys.executable, HERE / "libraries.py", library, profiler]
    if profiler == "py-spy":
        spy = Path(sys.executable).with_name("py-spy")
        command = [spy, "record", "--format", "raw", "--output", os.devnull, "--", *command]
    # py-spy may fail once its program has ended, so only the program's own line counts.
    result = subprocess.run(command, capture_output=True, text=True)
    lines = [line for line in result.stdout.splitlines() if line.startswith("{")]
    return json.loads(lines[0]) if lines else sys.exit(f"{command} failed:\n{result.stderr}")


def rounds_of(library, profilers, replicates):
    """For each profiler, its figures in each round, with its time over that round's plain one."""
    found = {profiler: [] for profiler in profilers}
    for round_ in range(replicates):
        order = ["plain", *profilers][:: -1 if round_ % 2 else 1]
        figures = {profiler: run(library, profiler) for profiler in order}
        plain = figures.pop("plain")["seconds"]
        for profiler, own in figures.items():
            found[profiler].append(own | {"ratio": own["seconds"] / plain, "plain": plain})
    return found


def median_of(rounds, key):
    return statistics.median(figures[key] for figures in rounds)


def main():
    arguments = parser(__doc__, replicates=21)
    arguments.add_argument("--peer-replicates", type=int, default=5, help="rounds of the others")
    options, report = arguments.parse_args(), Report()
    others = [UNLIMITED, "cProfile", *filter(report.has, PEERS)]
    ratios = []
    for library in filter(report.has, WORK):
        ours = rounds_of(library, [BUDGETED], options.replicates)[BUDGETED]
        ratios.append([figures["ratio"] for figures in ours])
        report.at_most(f"{library} under a 2% budget", median_of(ours, "ratio"), 1.10)
        rate = median_of(ours, "bytes") / median_of(ours, "seconds") / 1e6
        report.at_most(f"{library} under a 2% budget, written", rate, 4, "MB/s")
        report.figure(f"{library}: a plain run", 1000 * median_of(ours, "plain"), "ms")
        report.figure(f"{library}: functions that stay exact", 100 * median_of(ours, "exact"), "%")
        for profiler, rounds in rounds_of(library, others, options.peer_replicates).items():
            if rounds:
                added = 100 * (median_of(rounds, "ratio") - 1)
                report.figure(f"{library}: time added by {profiler}", added, "%")
            if rounds and profiler == UNLIMITED:
                each = 1e7 * added * median_of(rounds, "plain") / median_of(rounds, "calls")
                report.figure(f"{library}: time added to each call, with no budget", each, "ns")
    report.figure("What `run` takes a call to cost", whole_call_ns(), "ns")
    if ratios:
        mean = statistics.geometric_mean(map(statistics.median, ratios))
        low, high = interval_of(ratios)
        report.at_most(f"Geometric mean under a 2% budget ({low:.3f} to {high:.3f})", mean, 1.05)
    report.show(options.json)


if __name__ == "__main__":
    main()
