"""Runs every benchmark in turn, and prints one table of each target beside what was measured.

Each script's own figures go to stderr as it ends. The status is 1 if a script fails, and 0 if
only a target is missed.
"""

import argparse
import json
import subprocess
import sys

from harness import HERE, Report, Target

SCRIPTS = {
    "starting": ["starting.py"],
    "spans": ["overhead.py"],
    "queues": ["queues.py"],
    "calls": ["overhead.py", "--calls"],
    "torch": ["overhead.py", "--torch", "--profile-memory", "--record-shapes"],
    "host-bound": ["overhead.py", "--host-bound", "--host-bound-bytes"],
    "cuda": ["overhead.py", "--cuda"],
    "scale": ["scale.py"],
    "programs": ["programs.py"],
    "production": ["production.py"],
    "servers": ["servers.py"],
    "sampling": ["sampling.py"],
    "reading": ["reading.py"],
    "bulk": ["bulk.py"],
    "large-captures": ["large_captures.py"],
    "devices": ["devices.py"],
    "viewing": ["viewing.py"],
    "opening-report": ["opening_report.py"],
    "explain": ["explain.py"],
    "what-if": ["what_if.py"],
    "gate": ["gate.py"],
}


def commands(options, report):
    for name, (script, *flags) in SCRIPTS.items():
        if name in options.skip:
            report.absent.append(f"the {name} benchmark (skipped)")
        elif name == "cuda" and not has_gpu():
            report.absent.append("the cuda benchmark (torch finds no GPU)")
        else:
            if name in ("reading", "what-if") and options.hta_python:
                flags += ["--hta-python", options.hta_python]
            yield [sys.executable, HERE / script, *flags]
    if "sampling" not in options.skip and options.newer_python:
        yield [options.newer_python, HERE / "sampling.py"]
    if "host-bound" not in options.skip and options.newer_python:
        yield [options.newer_python, HERE / "overhead.py", "--host-bound"]
    if "calls" not in options.skip and options.newer_python:
        yield [options.newer_python, HERE / "overhead.py", "--calls"]
        yield [options.newer_python, HERE / "budget.py"]
    elif not hasattr(sys, "monitoring"):
        report.absent.append("trace0 and the overhead budget (they need --newer-python)")


def has_gpu():
    asking = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    return subprocess.run([sys.executable, "-c", asking], capture_output=True).returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skip", nargs="*", default=[], choices=SCRIPTS, metavar="NAME")
    parser.add_argument("--hta-python", help="a Python that has HolisticTraceAnalysis 0.5.0")
    parser.add_argument("--newer-python", help="3.12 or later, with tickline and the peers")
    options = parser.parse_args()
    report, failed = Report(), False
    for command in commands(options, report):
        words = " ".join([command[1].name, *command[2:]])
        print(f"\n== {words}", file=sys.stderr, flush=True)
        result = subprocess.run([*command, "--json"], stdout=subprocess.PIPE)
        if result.returncode:
            failed = True
            report.absent.append(f"{words} (FAILED)")
            continue
        answer = json.loads(result.stdout.splitlines()[-1])
        print(*Report(answer["figures"]).figure_lines(), sep="\n", file=sys.stderr, flush=True)
        report.targets += [Target(**target) for target in answer["targets"]]
        report.absent += [peer for peer in answer["absent"] if peer not in report.absent]
    report.show(as_json=False)
    sys.exit(failed)


if __name__ == "__main__":
    main()
