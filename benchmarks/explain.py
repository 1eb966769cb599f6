"""Whether `tickline explain` names a program's problem, whether its advice is true, and its speed.

Each program in diagnosed/ is recorded with `tickline run`, as it is and with FIXED=1. Its first
lines say what to expect, as in `# expect: code=data_wait`, and how to run it, as in
`# run: --memory` or `# ranks: 2`. A line that ends in `# at fault` is the one to blame. Those in
libraries/ use another project's package in a way that its documentation warns of.

torch can abort at exit while anything refers to a process group. So a program with ranks deletes
its model, and imports torch.distributed.nn before there is a group for its default arguments.

The checks were tuned on these programs, so the figures guard against regressions and overstate how
often the checks are right about others.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import tickline
from harness import HERE, Report, interleave, parser
from tickline._analysis.explain.analysis import explain
from tickline._analysis.run import Run

PROGRAMS = HERE / "diagnosed"
TICKLINE = [sys.executable, "-m", "tickline"]


def header(program, key):
    found = re.search(rf"(?m)^# {key}: (.*)", program.read_text())
    return found[1].split() if found else []


@contextmanager
def recorded(program, keep=None, **variables):
    """Run a program as its first lines say, and yield its capture folder."""
    with tempfile.TemporaryDirectory() as scratch:
        capture = Path(keep or scratch, program.stem)
        command = [*TICKLINE, "run", "--capture-dir", capture, *header(program, "run")]
        if ranks := header(program, "ranks"):
            command += ["-m", "torch.distributed.run", "--nproc-per-node", *ranks]
            command += ["--local-addr", "127.0.0.1", "--rdzv-backend", "c10d"]
            command += ["--rdzv-conf", "store_type=file", "--rdzv-endpoint", f"{scratch}/meet"]
        env = {**os.environ, "PYTHONPATH": str(PROGRAMS), "GLOO_SOCKET_IFNAME": "lo", **variables}
        env["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
        result = subprocess.run([*command, program], cwd=scratch, env=env, capture_output=True)
        if result.returncode and "code=hang" not in header(program, "expect"):
            sys.exit(f"{program.name} failed:\n{result.stderr.decode()}")
        yield capture


def findings_of(program, keep=None):
    with recorded(program, keep) as capture:
        return tickline.explain(capture).findings


def names_the_cause(finding, program):
    wanted = dict(word.split("=") for word in header(program, "expect"))
    return finding.code != "hotspot" and all(str(getattr(finding, x)) == wanted[x] for x in wanted)


def names_the_line(finding, program):
    lines = program.read_text().splitlines()
    first = finding.lines[0] if finding.lines else None
    return bool(first) and first.file == program.name and "# at fault" in lines[first.line - 1]


def programs(only, *folders):
    found = (x for folder in folders for x in sorted((PROGRAMS / folder).glob("*.py")))
    return [x for x in found if not only or x.stem in only]


def tell(program, is_good, said):
    print(f"{'ok ' if is_good else 'BAD'} {program.stem}: {said}", file=sys.stderr, flush=True)
    return is_good


def first_of(findings):
    return f"{findings[0].code}: {findings[0].message}" if findings else "nothing"


def first_findings(report, options):
    for folder in ("planted", "libraries"):
        verdicts = []
        for program in programs(options.only, folder):
            found = findings_of(program, options.keep)
            is_good = any(
                is_right(found[0], program) for is_right in (names_the_cause, names_the_line)
            )
            verdicts.append(tell(program, is_good, first_of(found)))
        if verdicts:
            work = f"First finding names the cause or the line, of {len(verdicts)} in {folder}/"
            report.at_least(work, 100 * sum(verdicts) / len(verdicts), 90, "%")


def times_of(program, is_fixed):
    """The time of the mean steady step or else of the work, and what its first finding promises."""
    with recorded(program, FIXED=str(int(is_fixed))) as capture:
        job = Run.of(tickline.load(capture))
    run, first = next(iter(job.by_rank().values())), explain(job).findings[0]
    time, saving = (run.whole - run.importing).length, first.saving_ns or 0
    if f"code={first.code}" not in header(program, "expect"):
        saving = 0  # the program's fix is not what that finding advises
    if "code=imports" in header(program, "expect"):
        time = run.whole.length
    elif run.steps is not None and "code=small_batches" not in header(program, "expect"):
        time, saving = run.steady_ns / run.steady_steps, saving / run.steady_steps
    return {"time": time, "predicted": time - saving}


def fixes(report, options):
    """A hang has no time to compare."""
    errors, broken = [], 0
    for program in programs(options.only, "planted", "libraries"):
        if "code=hang" in header(program, "expect"):
            continue
        runs = {x: lambda x=x, program=program: times_of(program, x) for x in (False, True)}
        times = interleave(runs, options.rounds)
        before, predicted, real = (
            times[False]["time"],
            times[False]["predicted"],
            times[True]["time"],
        )
        said = f"{before / 1e6:.1f} ms, and {real / 1e6:.1f} ms with the fix"
        if predicted < before:
            errors.append(100 * abs(predicted / real - 1))
            broken += 3 * (before - real) < before - predicted
            said += f"; predicted {predicted / 1e6:.1f} ms, off by {errors[-1]:.0f}%"
        tell(program, predicted == before or errors[-1] <= 20, said)
    if errors:
        report.at_most(f"Promises that gained under a third, of {len(errors)}", broken, 0, "")
        report.at_most("Median error of the predicted time", statistics.median(errors), 5, "%")
        report.at_most("Worst error of the predicted time", max(errors), 20, "%")


def healthy(report, options):
    verdicts = []
    for program in programs(options.only, "healthy"):
        found = findings_of(program, options.keep)
        verdicts.append(tell(program, all(x.code == "hotspot" for x in found), first_of(found)))
    if verdicts:
        report.at_most(
            f"Healthy programs with a finding, of {len(verdicts)}", verdicts.count(False), 0, ""
        )


def stability(report, options):
    """Five of each program's ten runs have the other core busy."""
    verdicts = []
    for program in programs(options.only, "planted", "libraries", "healthy"):
        codes = Counter(findings_of(program)[0].code for _ in range(5))
        with other_core_busy():
            codes.update(findings_of(program)[0].code for _ in range(5))
        verdicts.append(tell(program, max(codes.values()) >= 9, dict(codes)))
    work = f"Programs whose first finding is the same in under 9 runs of 10, of {len(verdicts)}"
    report.at_most(work, verdicts.count(False), 0, "")


@contextmanager
def other_core_busy():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def seconds_of(*words):
    began = time.perf_counter()
    subprocess.run([*TICKLINE, *words], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def repeated(trace, times, path):
    """The same events over and over, each round after the last and with ids of its own."""
    tickline.export(tickline.load(trace), path)
    document = json.loads(path.read_text())
    events = [event for event in document["traceEvents"] if event["ph"] in "Xi"]
    first = min(event["ts"] for event in events)
    length = max(event["ts"] + event.get("dur", 0) for event in events) - first + 1000
    with open(path, "w") as file:
        for round_ in range(times):
            for at, event in enumerate(events):
                args = dict(event.get("args", {}))
                for key in {"correlation", "External id", "Sequence number"} & args.keys():
                    args[key] += round_ * 10**9
                moved = event | {"ts": event["ts"] + round_ * length, "args": args}
                file.write(("," if round_ or at else "[") + json.dumps(moved))
        file.write("]")
    return path


def speed(report, replicates):
    large = Path(os.environ.get("TICKLINE_TEST_TRACES", ""), "cuda-large.json.gz")
    if not large.exists():
        report.absent.append("explain's speed (needs TICKLINE_TEST_TRACES)")
        return
    commands = {name: lambda name=name: seconds_of(name, large) for name in ("queue", "explain")}
    times = interleave(commands, replicates)
    report.figure("explain on cuda-large.json.gz", 1000 * times["explain"], "ms")
    report.at_most(
        "explain on cuda-large.json.gz, against queue", times["explain"] / times["queue"], 2.5
    )
    with tempfile.TemporaryDirectory() as scratch:
        files = {n: repeated(large, n, Path(scratch, f"{n}.json")) for n in (1, 10)}
        times = interleave(
            {n: lambda n=n: seconds_of("explain", files[n]) for n in files}, replicates
        )
    report.at_most("explain on ten times the events", times[10] / times[1], 12)


def main():
    arguments = parser(__doc__, replicates=7)
    parts = {"first": first_findings, "healthy": healthy, "fixes": fixes, "stability": stability}
    arguments.add_argument(
        "--parts", nargs="+", choices=[*parts, "speed"], default=[*parts, "speed"]
    )
    arguments.add_argument("--rounds", type=int, default=3, help="of each program and its fix")
    arguments.add_argument("--only", nargs="+", metavar="PROGRAM", help="run just these")
    arguments.add_argument("--keep", metavar="DIR", help="keep the capture folders here")
    options, report = arguments.parse_args(), Report()
    for name, part in parts.items():
        if name in options.parts:
            part(report, options)
    if "speed" in options.parts:
        speed(report, options.replicates)
    report.show(options.json)


if __name__ == "__main__":
    main()
