"""The queue beside other containers, and the recorder's own path through it, with its pauses."""

import json
import subprocess
import tempfile
import time
from functools import partial

from harness import HERE, ROOT, Report, compile_cpp, interleave, parser

RECORDS = 20_000_000  # of 16 bytes, as a span has
RING_BYTES = 64 << 20
RECLAIM_SECONDS = 2.5  # a hypervisor may take back memory that has been free for this long
CORE = ROOT / "csrc" / "core"


def measure_containers(report, replicates, folder):
    sources = HERE / "cpp" / "queue_bench.cpp", CORE / "pages.cpp", CORE / "platform.cpp"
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


def measure_recorder(report, replicates, folder):
    source = HERE / "cpp" / "recorder_bench.cpp"
    program = compile_cpp(f"{folder}/recorder_bench", source, *CORE.glob("*.cpp"))

    def record(ring_bytes, is_in_file):
        time.sleep(RECLAIM_SECONDS)
        with tempfile.TemporaryDirectory(dir=folder) as own:
            words = [program, str(RECORDS), str(ring_bytes), own if is_in_file else ""]
            return json.loads(subprocess.check_output(words))

    paths = {
        "into memory": partial(record, 0, False),
        "into a file": partial(record, 0, True),
        "as a ring in memory": partial(record, RING_BYTES, False),
        "as a ring in a file": partial(record, RING_BYTES, True),
    }
    for path, found in interleave(paths, replicates).items():
        report.figure(f"recorder {path}: a span", found["span_ns"], "ns")
        report.figure(f"recorder {path}: the median pause", found["median_us"], "us")
        report.figure(f"recorder {path}: the longest pause", found["longest_us"], "us")
        work = f"pause at a change of block {path}, 99th percentile"
        report.at_most(work, found["p99_us"], 250, "us")


def main():
    chosen, report = parser(__doc__, replicates=9).parse_args(), Report()
    with tempfile.TemporaryDirectory() as folder:
        measure_containers(report, chosen.replicates, folder)
        measure_recorder(report, chosen.replicates, folder)
    report.show(chosen.json)


if __name__ == "__main__":
    main()
