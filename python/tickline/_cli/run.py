"""`tickline run`: profile a program that knows nothing of tickline.

The program runs in a child process and records into a folder. This process only waits and then
reads that folder, so the report is written however the program ends.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from typing import NoReturn

from tickline._capture.children import with_startup
from tickline._capture.memory_limit import memory_limit
from tickline._cli.run_program import Program
from tickline._cli.run_supervisor import Supervisor, exit_like
from tickline._model.errors import ArgumentError, TicklineError, WriteError

_NOT_SAVED = 2
# Each process may fill this share of the free disk. After that its oldest events make way.
_DISK_SHARE = 1 / 16
_LEAST_BUDGET = 1 << 20
# An export holds every event in memory, which takes several times the bytes of the records.
_MEMORY_SHARE = 1 / 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (SCRIPT | COMMAND | -m MODULE | -c CODE | -) [ARGS ...]"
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
    parser.add_argument("-c", dest="code", nargs=argparse.REMAINDER, help="run this code")
    parser.add_argument("script", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def execute(arguments: argparse.Namespace) -> int:
    program = _program_of(arguments)
    output = arguments.output and os.path.abspath(arguments.output)
    if output:
        _check_in_child(arguments.output)
    if arguments.capture_dir:
        _make_folder(arguments.capture_dir)
    temporary = None if arguments.capture_dir else tempfile.mkdtemp(prefix="tickline-")
    folder = _open_to_workers(temporary) if temporary else os.path.abspath(arguments.capture_dir)
    order = {"calls": arguments.calls, "capture_dir": folder}
    if temporary:
        budget = _budget(temporary, exporting=bool(output))
        order |= {"max_bytes": budget, "on_full": "overwrite", "is_temporary": True}

    with Supervisor(lambda: _become(program, json.dumps(order)), temporary) as supervisor:
        status = supervisor.wait()
        earlier = _version_of(output)
        is_whole = supervisor.run_apart(lambda: _report(folder, supervisor.pid, output, arguments))
    is_saved = not output or is_whole or _version_of(output) != earlier
    return exit_like(status) if is_saved or status != 0 else _NOT_SAVED


def _version_of(path: str | None) -> tuple[int, int] | None:
    """An export takes its place only once it is whole, so a new file there means a saved one."""
    with suppress(OSError):
        if path:
            return (status := os.stat(path)).st_ino, status.st_mtime_ns
    return None


def _report(folder: str, pid: int, output: str | None, arguments: argparse.Namespace) -> bool:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from tickline._cli.run_report import report

    return report(folder, pid, output, arguments.calls)


def _program_of(arguments: argparse.Namespace) -> Program:
    # argparse ends a remainder at `--`, and gives what is left to the next one.
    script = arguments.script
    if arguments.module:
        return Program.module([*arguments.module, *script])
    if arguments.code:
        return Program.code([*arguments.code, *script])
    if script[:1] == ["--"]:
        script = script[1:]
    if arguments.module is not None or arguments.code is not None or not script:
        wanted = "name a script, a module after -m, or code after -c"
        raise ArgumentError(f"{wanted} (see tickline run --help)")
    return Program.script(script)


def _become(program: Program, order: str) -> NoReturn:
    """A new interpreter runs the program, so that it differs in nothing but our sitecustomize."""
    if sys.flags.ignore_environment or sys.flags.no_site:
        if sys.modules["__main__"].__spec__ is None and not sys.flags.safe_path:
            del sys.path[0]  # the folder of the `tickline` command
        program.run(order)
    environment = _given_environment()
    environment["PYTHONPATH"] = with_startup(environment.get("PYTHONPATH"))
    environment["TICKLINE_RUN"] = order  # read by startup/sitecustomize.py
    os.execve(sys.executable, [sys.orig_argv[0], *_python_flags(), *program.words], environment)


def _python_flags() -> list[str]:
    flags = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    is_script = sys.orig_argv[len(flags) + 1 : len(flags) + 2] == sys.argv[:1]
    if flags and not is_script and flags[-1].endswith(("m", "c")):  # as in -m or -um
        flags[-1] = flags[-1][:-1]
    return [flag for flag in flags if flag not in ("-", "--")]


def _given_environment() -> dict[str, str]:
    """In the C locale Python sets LC_CTYPE, and a second Python would then not use UTF-8 mode."""
    environment = dict(os.environ)
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        given = [entry for entry in file.read().split(b"\0") if entry.startswith(b"LC_CTYPE=")]
        environment.pop("LC_CTYPE", None)
        if given:
            environment["LC_CTYPE"] = os.fsdecode(given[0].partition(b"=")[2])
    return environment


def _open_to_workers(temporary: str) -> str:
    """A folder in which a worker that has changed its user can record, and nobody else can find."""
    folder = os.path.join(os.path.abspath(temporary), os.urandom(12).hex())
    os.mkdir(folder)
    os.chmod(folder, 0o1777)
    os.chmod(temporary, 0o711)
    return folder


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
