"""What a program pays before its first span: the import, a profile's start, and `run`."""

import importlib
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import Report, in_fresh_process, interleave, parser

PROFILES = 200
# With nothing loaded beforehand, so each import pays for all of the standard library that it uses.
TIME_IMPORT = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
CACHING = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}


def import_seconds(module):
    # -E, since a setting that stops bytecode from being cached would time the compiler.
    return float(subprocess.check_output([sys.executable, "-E", "-c", TIME_IMPORT.format(module)]))


def start_and_stop_seconds(module, with_torch):
    if with_torch:
        import torch  # noqa: F401
    profile = importlib.import_module(module).profile
    with profile():
        pass
    began = time.perf_counter()
    for _ in range(PROFILES):
        with profile():
            pass
    return (time.perf_counter() - began) / PROFILES


def empty_script_seconds(*runner):
    with tempfile.NamedTemporaryFile(suffix=".py") as script:
        began = time.perf_counter()
        subprocess.run([*runner, script.name], env=CACHING, capture_output=True, check=True)
        return time.perf_counter() - began


def main():
    arguments = parser(__doc__, replicates=21).parse_args()
    report = Report()
    imports = {name: partial(import_seconds, name) for name in ("tickline", "numpy")}
    seconds = interleave(imports, arguments.replicates)
    for name, taken in seconds.items():
        report.figure(f"import {name}", taken * 1e3, "ms")
    report.at_most("import tickline, against numpy", seconds["tickline"] / seconds["numpy"], 1 / 3)

    command = Path(sys.executable).with_name("tickline")
    runners = {"python": [sys.executable], "tickline run": [command, "run"]}
    runs = {name: partial(empty_script_seconds, *words) for name, words in runners.items()}
    seconds = interleave(runs, arguments.replicates)
    added_ms = (seconds["tickline run"] - seconds["python"]) * 1e3
    report.at_most("tickline run of an empty script, beyond python", added_ms, 200, "ms")

    sides = {"tickline": ("tickline", False)}
    if report.has("torch"):
        sides |= {"tickline with torch": ("tickline", True), "torch": ("torch.profiler", True)}
    runs = {k: partial(in_fresh_process, start_and_stop_seconds, *v) for k, v in sides.items()}
    for name, taken in interleave(runs, min(arguments.replicates, 3)).items():
        report.figure(f"{name}: start and stop of an empty profile", taken * 1e6, "us")
    report.show(arguments.json)


if __name__ == "__main__":
    main()
