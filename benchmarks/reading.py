"""Reading and analysing traces: whole processes, interleaved with their peers, beside the targets.

Needs torch, 2 GB of scratch space and, for the first and last targets, cuda-large.json.gz from the
folder in TICKLINE_TEST_TRACES. HolisticTraceAnalysis 0.5.0 needs pandas 2.1, and so an
environment of its own, whose interpreter --hta-python names.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

TICKLINE = [sys.executable, "-m", "tickline"]
JSON_LOAD = "import json, os, sys; trace = json.load(open(sys.argv[1])); os._exit(0)"
HTA_QUEUE = """
import sys
from hta.trace_analysis import TraceAnalysis
print(TraceAnalysis(trace_dir=sys.argv[1]).get_queue_length_summary(ranks=[1]))
"""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float  # of the process or any of its children, whichever was largest

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.peak_bytes / 1e6:.0f} MB"


class Verdict(NamedTuple):
    work: str
    ratio: float
    target: float
    at_least: bool
    detail: str

    @property
    def met(self) -> bool:
        return self.ratio >= self.target if self.at_least else self.ratio <= self.target

    def __str__(self) -> str:
        target = f"{'>=' if self.at_least else '<='} {self.target:g}x"
        outcome = "met" if self.met else "MISSED"
        return f"{self.work:<50} {self.ratio:6.2f}x  {target:<8} {outcome:<6}  {self.detail}"


def run_once(command: list[object]) -> Cost:
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.DEVNULL, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{command} failed:\n{errors.read().decode(errors='replace')}")
    return Cost(seconds, usage.ru_maxrss * 1024)


def interleaved(replicates: int, *commands: list[object]) -> list[Cost]:
    """The median cost of each, after one round that warms the caches."""
    rounds = [[run_once(command) for command in commands] for _ in range(replicates + 1)][1:]
    return [
        Cost(*map(statistics.median, zip(*costs, strict=True)))
        for costs in zip(*rounds, strict=True)
    ]


def made(path: Path, maker: str, *sources: Path) -> Path:
    if not path.exists():
        run_once(
            [sys.executable, Path(__file__).with_name("reading_inputs.py"), maker, *sources, path]
        )
    return path


def count_spans(trace: Path) -> int:
    output = subprocess.check_output([*TICKLINE, "table", trace, "--raw", "--json"])
    return sum(row["count"] for row in json.loads(output)["rows"])


def against_hta(options: argparse.Namespace) -> Iterator[Verdict]:
    folder = options.scratch / "hta"
    folder.mkdir(exist_ok=True)
    trace = shutil.copyfile(options.cuda_large, folder / options.cuda_large.name)
    ours, theirs = interleaved(
        options.replicates,
        [*TICKLINE, "queue", trace],
        [options.hta_python, "-c", HTA_QUEUE, folder],
    )
    detail = f"tickline {ours}; HTA {theirs}"
    yield Verdict(
        "queue on cuda-large: speed-up on HTA", theirs.seconds / ours.seconds, 6, True, detail
    )
    yield Verdict("  memory over HTA's", ours.peak_bytes / theirs.peak_bytes, 0.5, False, "")


def against_json_load(options: argparse.Namespace) -> Iterator[Verdict]:
    trace = made(options.scratch / "torch.json", "record_torch_trace")
    ours, theirs = interleaved(
        options.replicates, [*TICKLINE, "table", trace], [sys.executable, "-c", JSON_LOAD, trace]
    )
    work = f"table on {trace.stat().st_size / 1e6:.0f} MB: speed-up on json.load"
    yield Verdict(work, theirs.seconds / ours.seconds, 4, True, f"tickline {ours}; json {theirs}")


def at_scale(options: argparse.Namespace) -> Iterator[Verdict]:
    small = made(options.scratch / "torch.json", "record_torch_trace")
    huge = made(options.scratch / "huge.json", "repeat_in_time", small)
    costs = interleaved(options.replicates, [*TICKLINE, "table", small], [*TICKLINE, "table", huge])
    size = huge.stat().st_size
    work = f"table on {size / 1e9:.2f} GB: memory over the file's size"
    yield Verdict(work, costs[1].peak_bytes / size, 0.5, False, str(costs[1]))
    before, after = (c.seconds / count_spans(t) for c, t in zip(costs, (small, huge), strict=True))
    detail = f"{after * 1e9:.0f} ns against {before * 1e9:.0f} ns"
    yield Verdict(
        "  time per span over that at a tenth the size", after / before, 1.3, False, detail
    )


def over_ranks(options: argparse.Namespace) -> Iterator[Verdict]:
    folder = made(options.scratch / "ranks", "copy_as_ranks", options.cuda_large)
    one, many = interleaved(
        1, [*TICKLINE, "queue", folder / "rank-0.json.gz"], [*TICKLINE, "queue", folder]
    )
    work = "queue on 64 ranks: largest process over one rank's"
    yield Verdict(work, many.peak_bytes / one.peak_bytes, 1.2, False, f"64: {many}; 1: {one}")


BENCHMARKS = {"hta": against_hta, "json": against_json_load, "scale": at_scale, "ranks": over_ranks}


def lacking(name: str, options: argparse.Namespace) -> str | None:
    if name in ("hta", "ranks") and not options.cuda_large.exists():
        return "TICKLINE_TEST_TRACES names no folder with cuda-large.json.gz"
    return "no --hta-python was given" if name == "hta" and not options.hta_python else None


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hta-python", help="a Python that has HolisticTraceAnalysis 0.5.0")
    parser.add_argument("--replicates", type=int, default=5)
    parser.add_argument("--only", choices=BENCHMARKS, action="append")
    parser.add_argument("--scratch", type=Path, help="keep the inputs here, and use them again")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    options.cuda_large = Path(os.environ.get("TICKLINE_TEST_TRACES", ""), "cuda-large.json.gz")
    return options


def main() -> int:
    options = parse_options()
    verdicts = []
    with tempfile.TemporaryDirectory() as temporary:
        options.scratch = options.scratch or Path(temporary)
        options.scratch.mkdir(exist_ok=True)
        for name in options.only or BENCHMARKS:
            if reason := lacking(name, options):
                print(f"{name}: not measured, as {reason}", file=sys.stderr)
                continue
            for verdict in BENCHMARKS[name](options):
                verdicts.append(verdict)
                print(verdict, file=sys.stderr if options.json else sys.stdout, flush=True)
    if options.json:
        print(json.dumps([verdict._asdict() | {"met": verdict.met} for verdict in verdicts]))
    return 0 if all(verdict.met for verdict in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
