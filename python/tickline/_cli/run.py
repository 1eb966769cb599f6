"""`tickline run`: profile a program that knows nothing of tickline.

The program runs in a child process and records into a folder. This process only waits and then
reads that folder, so the report is written however the program ends.
"""

from __future__ import annotations

import argparse
import os
import shutil
import tempfile
from typing import NoReturn

from tickline._capture.memory_limit import memory_limit
from tickline._cli.run_program import Program
from tickline._cli.run_supervisor import exit_like, supervise
from tickline._model.errors import ArgumentError, TicklineError, WriteError
from tickline.profiler import profile

# Each process may fill this share of the free disk. After that its oldest events make way.
_DISK_SHARE = 1 / 16
_LEAST_BUDGET = 1 << 20
# An export holds every event in memory, which takes several times the bytes of the records.
_MEMORY_SHARE = 1 / 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (SCRIPT | COMMAND | -m MODULE) [ARGS ...]"
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="save a .json, .json.gz, .pftrace or .html file"
    )
    parser.add_argument(
        "--calls",
        choices=["none", "own", "all"],
        default="own",
        help="which Python calls to trace; own (the default) is all but libraries'",
    )
    parser.add_argument(
        "--capture-dir", metavar="DIR", help="keep the recording here, to be read at any time"
    )
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("script", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def execute(arguments: argparse.Namespace) -> int:
    program = _program_of(arguments)
    output = arguments.output and os.path.abspath(arguments.output)
    if output:
        _check_in_child(arguments.output)
    if arguments.capture_dir:
        _make_folder(arguments.capture_dir)
    temporary = None if arguments.capture_dir else tempfile.mkdtemp(prefix="tickline-")
    folder = os.path.abspath(temporary or arguments.capture_dir)
    recording = profile(
        calls=arguments.calls,
        executors=True,
        children="all",
        capture_dir=folder,
        max_bytes=_budget(temporary, exporting=bool(output)) if temporary else None,
        on_full="overwrite" if temporary else "drop",
    )

    def run_program() -> NoReturn:
        program.run(recording)

    with supervise(run_program, temporary) as (pid, status):
        from tickline._cli.run_report import report

        report(folder, pid, output, arguments.calls)
    return exit_like(status)


def _program_of(arguments: argparse.Namespace) -> Program:
    script = arguments.script
    if arguments.module:
        # argparse ends a remainder at `--`, and gives what is left to the next one.
        return Program.module([*arguments.module, *script])
    if arguments.module is not None or not (script := script[script[:1] == ["--"] :]):
        raise ArgumentError("name a script, or a module after -m (see tickline run --help)")
    return Program.script(script)


def _check_in_child(path: str) -> None:
    """The writers load NumPy, whose threads a program must be free to configure first."""
    receive, send = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            from tickline._export import check_output

            check_output(path)
        except TicklineError as error:
            os.write(send, os.fsencode(str(error)))
        finally:
            os._exit(0)
    os.close(send)
    with open(receive, "rb") as pipe:
        problem = os.fsdecode(pipe.read())
    os.waitpid(pid, 0)
    if problem:
        raise WriteError(problem)


def _make_folder(folder: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        message = f"cannot record into {folder!r}: {error.strerror}; choose another --capture-dir"
        raise WriteError(message) from error


def _budget(folder: str, *, exporting: bool) -> int:
    budget = shutil.disk_usage(folder).free * _DISK_SHARE
    if exporting:
        budget = min(budget, memory_limit() * _MEMORY_SHARE)
    return max(int(budget), _LEAST_BUDGET)
