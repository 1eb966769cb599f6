"""What a plain `tickline run` costs, and how right its samples are.

Each figure comes from a fresh process, and is timed inside it.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import tickline
from harness import HERE, Report, interval_of, parser
from libraries import WORK
from sampling_programs import LOADS, SECONDS, SHARES, SHORT_LINES, SHORT_WAITS, STATES
from tickline._analysis.combining import sums_by_name
from tickline._analysis.lines.estimates import estimate_times
from tickline._analysis.lines.report import summarize_lines
from tickline._analysis.run import Run
from tickline._model.samples import STATE_NAMES
from tickline._model.trace import timeline_of

RUN = [sys.executable, "-m", "tickline", "run"]
ONE_CORE = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
PARTS = ("overhead", "shares", "states", "load")


def printed_by(command):
    # py-spy may fail once its program has ended, so only the program's own line counts.
    result = subprocess.run(command, capture_output=True, text=True)
    lines = [line for line in result.stdout.splitlines() if line.startswith("{")]
    return json.loads(lines[0]) if lines else sys.exit(f"{command} failed:\n{result.stderr}")


def launchers(report):
    """For each contender, its command and the plain one that it is compared with."""
    plain = [sys.executable]
    found = {"tickline": (RUN, plain), "tickline on one core": (ONE_CORE + RUN, ONE_CORE + plain)}
    if sys.version_info >= (3, 15):
        own = [*plain, "-m", "profiling.sampling", "run", "--sampling-rate", "200"]
        found["profiling.sampling"] = own, plain
    elif report.has("py-spy"):
        spy = [Path(sys.executable).with_name("py-spy"), "record", "--rate", "200"]
        found["py-spy"] = [*spy, "--format", "raw", "--output", os.devnull, "--", *plain], plain
    return found


def overhead(report, replicates):
    contenders = launchers(report)
    commands = list(dict.fromkeys(tuple(x) for pair in contenders.values() for x in pair[::-1]))
    ratios = {name: {} for name in contenders}
    for library in filter(report.has, WORK):
        for round_ in range(replicates):
            seconds = {
                command: printed_by([*command, HERE / "libraries.py", library, "plain"])["seconds"]
                for command in commands[:: -1 if round_ % 2 else 1]
            }
            for name, (own, plain) in contenders.items():
                ratio = seconds[tuple(own)] / seconds[tuple(plain)]
                ratios[name].setdefault(library, []).append(ratio)
    for name, by_library in ratios.items():
        if not by_library:
            continue
        medians = {library: statistics.median(each) for library, each in by_library.items()}
        mean = statistics.geometric_mean(medians.values())
        low, high = interval_of(by_library.values())
        title = f"{name}, geometric mean ({low:.3f} to {high:.3f})"
        if name == "tickline":
            report.at_most(title, mean, 1.03)
            for library, median in medians.items():
                report.at_most(f"{name}, {library}", median, 1.06)
        elif name == "tickline on one core":
            report.at_most(title, mean, 1.05)
        else:
            report.figure(f"Time added by {title}", 100 * (mean - 1), "%")


def sampled(program, run=RUN):
    """What the program printed, its main thread's samples, and the bytes that all samples took."""
    with tempfile.TemporaryDirectory() as folder:
        truth = printed_by([*run, "--capture-dir", folder, HERE / "sampling_programs.py", program])
        size = sum(path.stat().st_size for path in Path(folder).glob("*.samples"))
        timeline = timeline_of(tickline.load(folder))
    samples = timeline.samples
    main = next(at for at, track in enumerate(timeline.tracks) if track.tid == track.process.pid)
    return truth, timeline.replace(samples=samples.take(samples.track == main)), size


def worst_points(truth, estimate):
    def share(times, key):
        return 100 * times.get(key, 0) / sum(times.values())

    return max(abs(share(truth, key) - share(estimate, key)) for key in {*truth, *estimate})


def in_timed_loop(timeline):
    """The frames, the state and the time of each sample that was taken in the timed loop."""
    samples = timeline.samples
    for stack, state, time in zip(
        samples.stack, samples.state, estimate_times(Run.of(timeline)).time_ns, strict=True
    ):
        functions = [frame.function for frame in samples.frames_of(stack)]
        if "timed" in functions:
            yield functions, STATE_NAMES[state], int(time)


def shares(report):
    for program in SHARES:
        truth, timeline, _ = sampled(program)
        estimate = Counter()
        for functions, _, time in in_timed_loop(timeline):
            estimate[next(filter(truth.__contains__, functions), "elsewhere")] += time
        report.at_most(
            f"Worst error of a share: {program}", worst_points(truth, estimate), 3, "points"
        )

    # No timer can see a line this short. But on one core the program stands still while it is read,
    # so no stack is torn. Both runs have sampling error.
    for program in SHORT_LINES:
        by_line = []
        for run in (ONE_CORE + RUN, RUN):
            rows = summarize_lines(
                Run.of(sampled(program, [*run, "--sample-hz", "1000"])[1]), raw=False
            )
            by_line.append(sums_by_name((row.line, row.time_ns) for row in rows))
        report.at_most(f"Worst error of a share: {program}", worst_points(*by_line), 3, "points")


def states(report):
    cases = [(program, program, RUN) for program in STATES]
    cases += [(f"{x}, on the sampler's core", x, ONE_CORE + RUN) for x in SHORT_WAITS]
    for title, program, run in cases:
        truth, timeline, _ = sampled(program, run)
        estimate = Counter()
        for _, state, time in in_timed_loop(timeline):
            estimate[state] += time
        report.at_most(
            f"Worst error of a state: {title}", worst_points(truth, estimate), 5, "points"
        )


def load(report):
    for program in LOADS:
        if program in WORK and not report.has(program):
            continue
        printed, timeline, size = sampled(program)
        report.at_most(f"The sampler's share of a core: {program}", 100 * printed["share"], 5, "%")
        samples = timeline.samples
        report.figure(f"Rate: {program}", 1e9 * samples.count.sum() / samples.duration.sum(), "Hz")
        if "idle" in program:
            report.figure(f"Samples written: {program}", size / SECONDS / 1000, "kB/s")
        else:
            report.at_most(f"Samples written: {program}", size / SECONDS / 1000, 50, "kB/s")


def main():
    arguments = parser(__doc__, replicates=15)
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options, report = arguments.parse_args(), Report()
    if "overhead" in options.only:
        overhead(report, options.replicates)
    for part in (shares, states, load):
        if part.__name__ in options.only:
            part(report)
    report.show(options.json)


if __name__ == "__main__":
    main()
