"""How close `tickline whatif` comes to a change that is then really made, and its speed.

Each program in changed/ is recorded with `tickline run`, once as it is and once with CHANGED=1,
which makes one function take a different time. Its first line gives that function and its factor.
The time is the whole run's or, where a program starts slowly, that of its span "measured".
Subtraction takes the function's saved time off the run, as a table of self times suggests.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tickline
from explain import TICKLINE, header, recorded, repeated, seconds_of
from harness import HERE, Report, interleave, parser
from reading import run_once
from tickline._analysis.replay.model import Model
from tickline._analysis.replay.scaling import Scaling, parse_scale, scaled_graph
from tickline._analysis.run import Run

TRACES = Path(os.environ.get("TICKLINE_TEST_TRACES", "missing"))

HTA_PATH = """
import sys, time
from hta.trace_analysis import TraceAnalysis
began = time.perf_counter()
analysis = TraceAnalysis(trace_dir=sys.argv[1])
_, found = analysis.critical_path_analysis(rank=1, annotation="ProfilerStep", instance_id=(0, 4))
print(time.perf_counter() - began if found else "failed")
"""


def times_of(capture, name=None, factor=1):
    """The measured time, its prediction, and what subtraction gives."""
    trace = tickline.load(capture)
    timeline, spans = trace._timeline, trace._timeline.spans
    run = Run.of(trace)
    model = Model(run, run.landmarks)
    factors = Scaling(run, {name: factor} if name else {}).factors(model)
    replay = model.predict(scaled_graph(model, factors))
    time, predicted = model.baseline_ns, model.length_of(replay)
    labels = [at for at, label in enumerate(timeline.labels) if label.name == "measured"]
    if len(rows := np.flatnonzero(np.isin(spans.label, labels))[:1]):
        bounds = replay.time[[model.chains.start_of(rows)[0], model.chains.end_of(rows)[0]]]
        time, predicted = int(spans.duration[rows[0]]), int(bounds[1] - bounds[0])
    saved = (model.chains.tree.self_ns * (1 - factors)).sum()
    return {"time": time, "predicted": predicted, "subtracted": time - saved}


def errors_of(program, replicates):
    scale = parse_scale(header(program, "scale")[0])

    def run(is_changed):
        with recorded(program, CHANGED=str(int(is_changed))) as capture:
            return times_of(capture) if is_changed else times_of(capture, *scale)

    times = interleave({False: lambda: run(False), True: lambda: run(True)}, replicates)
    before, real = times[False], times[True]["time"]
    errors = [100 * (before[key] - real) / real for key in ("predicted", "subtracted")]
    milliseconds = (x / 1e6 for x in (before["time"], real, before["predicted"]))
    line = "{:<24}{:>9.0f}{:>9.0f}{:>11.0f}{:>+8.1f}%{:>+12.1f}%"
    print(line.format(program.stem, *milliseconds, *errors), file=sys.stderr, flush=True)
    return errors


def accuracy(report, options):
    programs = sorted(x for x in (HERE / "changed").glob("*.py") if header(x, "scale"))
    programs = [x for x in programs if not options.only or x.stem in options.only]
    heading = "Program, in ms", "Before", "After", "Predicted", "Error", "Subtraction"
    print("{:<24}{:>9}{:>9}{:>11}{:>9}{:>13}".format(*heading), file=sys.stderr)
    ours, subtraction = np.abs([errors_of(x, options.replicates) for x in programs]).T
    of = f"of {len(programs)} programs"
    report.at_most(f"Median error of the predicted time, {of}", np.median(ours), 3, "%")
    report.at_most(f"Worst error of the predicted time, {of}", ours.max(), 10, "%")
    report.figure("Median error of subtraction", np.median(subtraction), "%")
    report.figure("Worst error of subtraction", subtraction.max(), "%")


def loading_in_workers(report):
    after = TRACES.parent / "devices" / "cuda-2021-resnet50-four-workers.json.gz"
    if not after.exists():
        report.absent.append("the real change to ResNet-50 (needs TICKLINE_TEST_TRACES)")
        return
    scale = {"enumerate(DataLoader)*": 0}
    steps = tickline.what_if(TRACES / "cuda-2021-resnet50.json.gz", scale).steps
    predicted = statistics.median(step.predicted_ns for step in steps)
    real = statistics.median(step.total_ns for step in tickline.steps(after).steps)
    report.figure("ResNet-50's median step with no loading, predicted", predicted / 1e6, "ms")
    report.figure("ResNet-50's median step with four workers, real", real / 1e6, "ms")
    report.at_most("Error of that prediction", 100 * abs(predicted / real - 1), 15, "%")


def speed(report, options):
    large = TRACES / "cuda-large.json.gz"
    if not large.exists():
        report.absent.append("whatif's speed (needs TICKLINE_TEST_TRACES)")
        return
    what_if = ["whatif", "--scale", "aten::*=0.5"]
    commands = {
        "queue": lambda: seconds_of("queue", large),
        "whatif": lambda: seconds_of(*what_if, large),
    }
    times = interleave(commands, 3 * options.replicates)
    report.figure("whatif on cuda-large.json.gz", 1000 * times["whatif"], "ms")
    report.at_most(
        "whatif on cuda-large.json.gz, against queue", times["whatif"] / times["queue"], 2
    )
    with tempfile.TemporaryDirectory() as scratch:
        files = {n: repeated(large, n, Path(scratch, f"{n}.json")) for n in (1, 10)}
        runs = {n: lambda n=n: run_once([*TICKLINE, *what_if, files[n]]) for n in files}
        costs = interleave(runs, options.replicates)
    for key, what in (("seconds", "time"), ("bytes", "memory")):
        report.at_most(
            f"whatif on ten times the events, {what}", costs[10][key] / costs[1][key], 12
        )


def against_hta(report, options):
    trace = TRACES / "cuda-large.json.gz"
    if not options.hta_python or not trace.exists():
        report.absent.append("HolisticTraceAnalysis (see --hta-python and TICKLINE_TEST_TRACES)")
        return
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(trace, folder)

        def theirs():
            command = [options.hta_python, "-c", HTA_PATH, folder]
            return json.loads(
                subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1]
            )

        times = interleave(
            {"ours": lambda: seconds_of("whatif", trace), "HTA": theirs}, options.replicates
        )
    report.figure("HTA's load and critical path of cuda-large.json.gz", times["HTA"], "s")
    report.at_least("whatif, times faster than HTA", times["HTA"] / times["ours"], 10)


def main():
    arguments = parser(__doc__, replicates=3)
    parts = ["accuracy", "speed", "hta"]
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--only", nargs="+", metavar="PROGRAM", help="run just these")
    arguments.add_argument("--hta-python", help="a Python that has HolisticTraceAnalysis 0.5.0")
    options, report = arguments.parse_args(), Report()
    if "accuracy" in options.parts:
        accuracy(report, options)
        loading_in_workers(report)
    if "speed" in options.parts:
        speed(report, options)
    if "hta" in options.parts:
        against_hta(report, options)
    report.show(options.json)


if __name__ == "__main__":
    main()
