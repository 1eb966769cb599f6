"""How often `tickline gate` is right, on real runs, beside a plain threshold on the same runs.

The gate has its default rules. The plain threshold looks at each comparison's first round, and
also at the medians of its first five. Each comparison is printed to stderr as it ends, and an
interrupt still reports on those that have.
"""

import contextlib
import itertools
import multiprocessing
import os
import random
import shlex
import statistics
import subprocess
import sys
import time
from collections import Counter
from typing import NamedTuple

import gate_workload
import harness
from tickline._gate.checks import Verdict
from tickline._gate.rounds import Rounds
from tickline._gate.rules import Rules
from tickline._gate.runs import series
from tickline._gate.sides import source_of

WORKLOAD_SECONDS = 0.2
EXTRA_WORK = {"same": 0, "slower": 0.25}
BURST_SECONDS = 0.05, 0.5  # the range of each burst, and of each pause


class Result(NamedTuple):
    verdict: Verdict
    named_first: bool
    seconds: float
    rounds: int
    ratio: float
    plain_first: bool
    plain_median: bool


def calibrate():
    """The iterations that take WORKLOAD_SECONDS here."""
    times = []
    for _ in range(7):
        began = time.perf_counter()
        gate_workload.churn(1_000_000)
        times.append(time.perf_counter() - began)
    return round(WORKLOAD_SECONDS / statistics.median(times) * 1_000_000)


def compare(iterations, extra):
    """Run the gate as its command does, but without the command's start-up, which is reported
    apart.
    """
    script = shlex.quote(gate_workload.__file__)
    began = time.perf_counter()
    rules = Rules()
    sources = [source_of(f"{script} {iterations} {share}", rules) for share in (0, extra)]
    rounds = Rounds(sources, rules)
    outcome = rounds.compare()
    seconds = time.perf_counter() - began
    before, after = (series(side.timed[:5], None, "wall_ns") for side in rounds.sides)
    return Result(
        outcome.verdict,
        [culprit.name for culprit in outcome.culprits[:1]] == [gate_workload.SLOWED],
        seconds,
        outcome.rounds,
        outcome.total.ratio,
        after[0] / before[0] > 1 + rules.threshold,
        statistics.median(after) / statistics.median(before) > 1 + rules.threshold,
    )


def burst(core):
    """Computes and sweeps memory for a while, rests for a while, and so on."""
    os.sched_setaffinity(0, {core})
    chance, memory = random.Random(0), bytearray(64 << 20)
    while multiprocessing.parent_process().is_alive():
        until = time.monotonic() + chance.uniform(*BURST_SECONDS)
        while time.monotonic() < until:
            gate_workload.churn(100_000)
            memory.reverse()
        time.sleep(chance.uniform(*BURST_SECONDS))


@contextlib.contextmanager
def load_on(core):
    process = multiprocessing.get_context("spawn").Process(target=burst, args=[core], daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def summarise(report, condition, kind, results):
    count, title = len(results), f"{condition}, {kind}"
    verdicts = Counter(result.verdict for result in results)
    for verdict in (Verdict.PASS, Verdict.REGRESSION, Verdict.INCONCLUSIVE):
        report.figure(f"{title}: {verdict.name.lower()}", verdicts[verdict], f"of {count}")
    for field, words in (("plain_first", "one run a side"), ("plain_median", "median of five")):
        alarms = sum(getattr(result, field) for result in results)
        report.figure(f"{title}: plain threshold fails, {words}", alarms, f"of {count}")
    seconds = statistics.median(result.seconds for result in results)
    report.figure(f"{title}: median time", seconds, "s")
    report.figure(f"{title}: median rounds", statistics.median(r.rounds for r in results), "")
    change = 100 * (statistics.median(result.ratio for result in results) - 1)
    report.figure(f"{title}: median change measured", change, "%")

    def share(number):
        return 100 * number / count

    if kind == "same":
        report.at_most(f"{title}: false alarms", share(verdicts[Verdict.REGRESSION]), 2, "%")
        if condition == "quiet":
            report.at_least(f"{title}: passes", share(verdicts[Verdict.PASS]), 90, "%")
    else:
        caught = sum(r.verdict is Verdict.REGRESSION and r.named_first for r in results)
        report.at_least(f"{title}: caught, with the span named first", share(caught), 94, "%")
        report.at_most(f"{title}: passes", share(verdicts[Verdict.PASS]), 0, "%")
    if condition == "quiet":
        report.at_most(f"{title}: median time to a verdict", seconds, 15, "s")


def measure(results, condition, kinds, replicates, iterations):
    for number, kind in itertools.product(range(1, replicates + 1), kinds):
        result = compare(iterations, EXTRA_WORK[kind])
        results.setdefault((condition, kind), []).append(result)
        print(
            f"{condition} {kind} {number}: {result.verdict.name.lower()}, {result.ratio:.3f}x in "
            f"{result.rounds} rounds, {result.seconds:.1f} s; named first {result.named_first}; "
            f"plain threshold fails {result.plain_first}, on medians {result.plain_median}",
            file=sys.stderr,
        )


def start_up_seconds():
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "tickline", "gate", "-h"], capture_output=True)
    return time.perf_counter() - began


def main():
    parser = harness.parser(__doc__, replicates=50)
    parser.add_argument("--condition", choices=["quiet", "loaded"], help="only this one")
    parser.add_argument("--kind", choices=list(EXTRA_WORK), help="only this one")
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        parser.error("this needs two cores: one for the gate and one for the load")
    os.sched_setaffinity(0, {cores[0]})
    iterations, results, report = calibrate(), {}, harness.Report()
    report.figure("start of the command, not in the times below", 1000 * start_up_seconds(), "ms")
    kinds = [arguments.kind] if arguments.kind else list(EXTRA_WORK)
    with contextlib.suppress(KeyboardInterrupt):
        for condition in [arguments.condition] if arguments.condition else ["quiet", "loaded"]:
            with load_on(cores[1]) if condition == "loaded" else contextlib.nullcontext():
                measure(results, condition, kinds, arguments.replicates, iterations)
    for (condition, kind), each in results.items():
        summarise(report, condition, kind, each)
    report.show(arguments.json)


if __name__ == "__main__":
    main()
