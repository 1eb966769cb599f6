"""Reading an Nsight Systems export. Times are those of whole processes on the CPU."""

import json
import sys

import devices_inputs
import harness
from cpu_costs import report_costs, run_python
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


def nsight(report, options):
    export = made(options.scratch / "million.sqlite", devices_inputs.write_export)
    padded = made(options.scratch / "padded.sqlite", devices_inputs.pad_export, export)
    queue = "-m", "tickline", "queue"
    queues = json.loads(run_python(*queue, export, "--json")[0])["queues"]
    if sum(each["matched"] for each in queues) != devices_inputs.TASKS:
        sys.exit("queue did not tie every task to its launch")
    commands = {
        "queue on a million events of Nsight": (*queue, export),
        "fetching those rows through sqlite3": ("-c", FETCH, export),
        "queue, with 3 million more rows that it does not keep": (*queue, padded),
    }
    ours, fetch, with_more = report_costs(report, options.replicates, commands)
    report.at_most("Nsight queue, time over the fetch's", ours["seconds"] / fetch["seconds"], 2)
    growth = with_more["bytes"] / ours["bytes"]
    report.at_most("Nsight queue, memory with those rows over that without", growth, 1.1)


def main():
    parser = harness.parser(__doc__, replicates=5)
    report = harness.Report()
    with harness.options_with_scratch(parser) as options:
        nsight(report, options)
    report.show(options.json)


if __name__ == "__main__":
    main()
