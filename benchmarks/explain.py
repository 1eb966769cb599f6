"""How often `tickline explain` names a planted problem, how often it is wrong, and its speed.

Each program in planted/ is recorded with `tickline run`, unmodified. Its first lines say what to
expect, as in `# expect: code=data_wait name=decode`, and how to run it, as in `# run: --memory` or
`# ranks: 2`. The rules were tuned on these programs, so they guard against regressions and do not
show how often the rules are right about other programs.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import tickline
from harness import HERE, Report, interleave, parser

PLANTED = HERE / "planted"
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
        env = {**os.environ, "PYTHONPATH": str(PLANTED), "GLOO_SOCKET_IFNAME": "lo", **variables}
        env["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
        result = subprocess.run([*command, program], cwd=scratch, env=env, capture_output=True)
        if result.returncode and "code=hang" not in header(program, "expect"):
            sys.exit(f"{program.name} failed:\n{result.stderr.decode()}")
        yield capture


def findings_of(program, keep=None):
    with recorded(program, keep) as capture:
        return tickline.explain(capture).findings


def is_right(finding, expected):
    wanted = dict(word.split("=") for word in expected)
    return (
        finding.code == wanted["code"]
        and any(wanted.get("name", "") in name for name in finding.names)
        and all(
            str(getattr(finding, key)) == wanted[key] for key in ("step", "rank") if key in wanted
        )
    )


def programs(folder, only):
    return [x for x in sorted((PLANTED / folder).glob("*.py")) if not only or x.stem in only]


def tell(program, is_good, findings):
    said = findings[0].message if findings else "nothing"
    print(f"{'ok ' if is_good else 'BAD'} {program.stem}: {said}", file=sys.stderr, flush=True)
    return is_good


def planted(report, options):
    verdicts = []
    for program in programs("faulty", options.only):
        found = findings_of(program, options.keep)
        is_good = bool(found) and is_right(found[0], header(program, "expect"))
        verdicts.append(tell(program, is_good, found))
    if verdicts:
        work = f"First finding is right, {len(verdicts)} programs"
        report.at_least(work, 100 * sum(verdicts) / len(verdicts), 90, "%")


def healthy(report, options, condition, allowed):
    verdicts = []
    for program in programs("healthy", options.only):
        found = findings_of(program, options.keep and f"{options.keep}/{condition}")
        verdicts.append(tell(program, all(x.code == "hotspot" for x in found), found))
    if verdicts:
        work = f"Healthy programs with a finding, of {len(verdicts)}, {condition}"
        report.at_most(work, verdicts.count(False), allowed, "")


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
        "explain on cuda-large.json.gz, against queue", times["explain"] / times["queue"], 2
    )
    with tempfile.TemporaryDirectory() as scratch:
        files = {n: repeated(large, n, Path(scratch, f"{n}.json")) for n in (1, 10)}
        times = interleave(
            {n: lambda n=n: seconds_of("explain", files[n]) for n in files}, replicates
        )
    report.at_most("explain on ten times the events", times[10] / times[1], 12)


def main():
    arguments = parser(__doc__, replicates=7)
    parts = ["planted", "quiet", "busy", "speed"]
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--only", nargs="+", metavar="PROGRAM", help="run just these")
    arguments.add_argument("--keep", metavar="DIR", help="keep the capture folders here")
    options, report = arguments.parse_args(), Report()
    if "planted" in options.parts:
        planted(report, options)
    if "quiet" in options.parts:
        healthy(report, options, "quiet", 0)
    if "busy" in options.parts:
        with other_core_busy():
            healthy(report, options, "busy", 1)
    if "speed" in options.parts:
        speed(report, options.replicates)
    report.show(options.json)


if __name__ == "__main__":
    main()
