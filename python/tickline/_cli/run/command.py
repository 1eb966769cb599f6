"""`tickline run`: profile a program that knows nothing of tickline.

The program runs in a child process and records into a folder. This process only waits and then
reads that folder, so the report is written however the program ends.
"""

from __future__ import annotations

import argparse
import gc
import json
import os
import sys
from contextlib import suppress
from typing import NoReturn

from tickline._cli.run.capture_folder import CaptureFolder, say
from tickline._cli.run.options import add_recording_options
from tickline._cli.run.program import Program
from tickline._cli.run.rank_output import for_this_rank
from tickline._cli.run.reporter import Reporter
from tickline._cli.run.supervisor import Supervisor, exit_like
from tickline._model.errors import ArgumentError, TicklineError, WriteError
from tickline._record.processes.children import with_startup
from tickline._record.temporary_folder import budget_in, make_temporary_folder

_NOT_SAVED = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (SCRIPT | COMMAND | -m MODULE | -c CODE | -) [ARGS ...]"
    add_recording_options(parser)
    parser.add_argument(
        "--capture-dir", metavar="DIR", help="keep the recording here, to be read at any time"
    )
    parser.add_argument(
        "--tables", action="store_true", help="also print the tables of spans, lines and queues"
    )
    for flag, what in (
        ("--memory", "PyTorch's allocations, for `tickline memory`"),
        ("--shapes", "operators' input shapes, for `tickline table --by shape`"),
        ("--modules", "each call of an nn.Module, for `tickline table --by module`"),
    ):
        parser.add_argument(flag, action="store_true", help=f"record {what}")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("-c", dest="code", nargs=argparse.REMAINDER, help="run this code")
    parser.add_argument("script", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def execute(arguments: argparse.Namespace) -> int:
    program = _program_of(arguments)
    output = arguments.output
    if output:
        _check_in_child(output)
        output = os.path.abspath(for_this_rank(output))
    folder = _make_folder(arguments.capture_dir)
    options = {"calls": arguments.calls, "capture_dir": folder.path, "imports": True}
    options |= {"profile_memory": arguments.memory, "record_shapes": arguments.shapes}
    options |= {"with_modules": arguments.modules, "max_overhead": arguments.max_overhead}
    options |= {"sample_hz": arguments.sample_hz, "is_supervised": True}
    if arguments.keep_slow:
        options["keep_slow"] = arguments.keep_slow
    elif folder.temporary:
        budget = budget_in(folder.temporary, exporting=bool(output))
        options |= {"max_bytes": budget, "on_full": "overwrite", "is_temporary": True}

    supervisor = Supervisor(lambda: _exec_program(program, json.dumps(options)), folder)
    reporter = Reporter(arguments, output, sys.stderr, supervisor.blocked_at_start)
    reporter.prepare(folder, supervisor.pid)
    status = supervisor.wait()
    reporter.note_end()
    folder.make_private()
    if supervisor.was_terminated and folder.temporary:
        # Schedulers follow SIGTERM with SIGKILL, so name the folder while there is still time.
        say(f"tickline: if the report is cut short, the recording is in {folder.path}")
    reporter.report(folder, supervisor.pid)
    supervisor.finish()
    gc.freeze()  # so that the shell does not wait for a last collection
    return exit_like(status) if reporter.is_saved or status != 0 else _NOT_SAVED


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


def _exec_program(program: Program, options: str) -> NoReturn:
    """Replace this process with a fresh interpreter that runs the program.

    It differs from plain `python` only in running our sitecustomize.
    """
    if sys.flags.ignore_environment or sys.flags.no_site:
        if sys.modules["__main__"].__spec__ is None and not sys.flags.safe_path:
            del sys.path[0]  # the folder of the `tickline` command
        program.run(options)
    environment = _given_environment()
    environment["PYTHONPATH"] = with_startup(environment.get("PYTHONPATH"))
    environment["TICKLINE_RUN"] = options  # read by startup/sitecustomize.py
    os.execve(sys.executable, [sys.orig_argv[0], *_python_flags(), *program.words], environment)


def _python_flags() -> list[str]:
    flags = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    is_script = sys.orig_argv[len(flags) + 1 : len(flags) + 2] == sys.argv[:1]
    if flags and not is_script and flags[-1].endswith(("m", "c")):  # as in -m or -um
        flags[-1] = flags[-1][:-1]
    return [flag for flag in flags if flag not in ("-", "--")]


def _given_environment() -> dict[str, str]:
    """The environment that this process was started with.

    In the C locale, Python sets LC_CTYPE for itself. A second Python that inherited that would not
    use UTF-8 mode.
    """
    environment = dict(os.environ)
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        given = [entry for entry in file.read().split(b"\0") if entry.startswith(b"LC_CTYPE=")]
        environment.pop("LC_CTYPE", None)
        if given:
            environment["LC_CTYPE"] = os.fsdecode(given[0].partition(b"=")[2])
    return environment


def _check_in_child(path: str) -> None:
    """Check the output path in a forked child.

    The check imports NumPy, which must not be loaded before the program has configured its threads.
    """
    receive, send = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            from tickline._io.export import check_output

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


def _make_folder(chosen: str | None) -> CaptureFolder:
    try:
        if not chosen:
            temporary, path = make_temporary_folder()
            return CaptureFolder(path, temporary)
        os.makedirs(chosen, exist_ok=True)
        return CaptureFolder(os.path.abspath(chosen), None)
    except OSError as error:
        place = repr(chosen) if chosen else "a temporary folder"
        message = f"cannot record into {place}: {error.strerror}; choose another --capture-dir"
        raise WriteError(message) from error
