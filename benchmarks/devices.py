"""Reading devices' traces: an Nsight Systems export, and Kineto's JSON against an older release.

Times are those of whole processes on the CPU. --older names a release that had no dialects, as it
does for bulk.py.
"""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import devices_inputs
import harness
from bulk import Release
from reading import made

# It fetches only the columns that `queue` needs, and leaves without freeing them.
FETCH = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
task = "start, end, deviceId, streamId, correlationId, globalPid"
rows = [
    database.execute(query).fetchall()
    for query in (
        f"SELECT {task}, demangledName FROM CUPTI_ACTIVITY_KIND_KERNEL",
        f"SELECT {task}, bytes, copyKind, srcKind, dstKind FROM CUPTI_ACTIVITY_KIND_MEMCPY",
        "SELECT start, end, globalTid, correlationId, nameId FROM CUPTI_ACTIVITY_KIND_RUNTIME",
        "SELECT start, end, eventType, globalTid, text, textId FROM NVTX_EVENTS",
    )
]
os._exit(0)
"""
LOAD = "import os, sys, tickline; trace = tickline.load(sys.argv[1]); os._exit(0)"
THIS = Release("this", sys.executable, dict(os.environ))


def costs(report, options, commands):
    """The median cost of each release and its arguments, after one run that warms the caches."""

    def cost(release, *arguments):
        _, usage = release.run(*arguments)
        return {"seconds": usage.ru_utime + usage.ru_stime, "bytes": usage.ru_maxrss * 1024}

    contenders = {work: partial(cost, *command) for work, command in commands.items()}
    harness.interleave(contenders, 1)
    medians = harness.interleave(contenders, options.replicates)
    for work, used in medians.items():
        report.figure(work, 1000 * used["seconds"], "ms of CPU")
        report.figure(f"{work}, peak memory", used["bytes"] / 1e6, "MB")
    return medians.values()


def nsight(report, options):
    export = made(options.scratch / "million.sqlite", devices_inputs.write_export)
    padded = made(options.scratch / "padded.sqlite", devices_inputs.pad_export, export)
    queue = THIS, "-m", "tickline", "queue"
    queues = json.loads(THIS.run(*queue[1:], export, "--json")[0])["queues"]
    if sum(each["matched"] for each in queues) != devices_inputs.TASKS:
        sys.exit("queue did not tie every task to its launch")
    commands = {
        "queue on a million events of Nsight": (*queue, export),
        "fetching those rows through sqlite3": (THIS, "-c", FETCH, export),
        "queue, with 3 million more rows that it does not keep": (*queue, padded),
    }
    ours, fetch, with_more = costs(report, options, commands)
    report.at_most("Nsight queue, time over the fetch's", ours["seconds"] / fetch["seconds"], 2)
    growth = with_more["bytes"] / ours["bytes"]
    report.at_most("Nsight queue, memory with those rows over that without", growth, 1.1)


def kineto(report, options):
    if not options.older:
        report.absent.append("loading Kineto's trace against an older release (see --older)")
        return
    trace = made(options.scratch / "kineto.json", devices_inputs.write_kineto_trace)
    commands = {
        f"{release.name}: load of a million events of Kineto": (release, "-c", LOAD, trace)
        for release in (THIS, Release.older(options.older))
    }
    this, older = costs(report, options, commands)
    # The bound allows for the noise between two runs of one release.
    report.at_most("Kineto load, time over the older's", this["seconds"] / older["seconds"], 1.03)


BENCHMARKS = {"nsight": nsight, "kineto": kineto}


def main():
    parser = harness.parser(__doc__, replicates=5)
    parser.add_argument("--older", type=Path, help="a Python, or a folder, that has release 0.1.0")
    parser.add_argument("--only", choices=BENCHMARKS, action="append")
    parser.add_argument("--scratch", type=Path, help="keep the inputs here, and use them again")
    options = parser.parse_args()
    report = harness.Report()
    with tempfile.TemporaryDirectory() as temporary:
        options.scratch = options.scratch or Path(temporary)
        options.scratch.mkdir(exist_ok=True)
        for name in options.only or BENCHMARKS:
            BENCHMARKS[name](report, options)
    report.show(options.json)


if __name__ == "__main__":
    main()
