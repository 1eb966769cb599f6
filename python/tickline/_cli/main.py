"""Parses the command line and turns failures into exit statuses."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import NoReturn, Protocol, cast

from tickline import __version__
from tickline._analysis.registry import ANALYSES
from tickline._cli.signals import unwinding_on_signals
from tickline._model.errors import TicklineError
from tickline._model.lazy import import_named
from tickline._text.cells import printable

BAD_INPUT = 2

_COMMANDS = {
    "run": "run a Python program and show where its time went",
    "attach": "record a running process for a while",
    **{name: entry.purpose for name, entry in ANALYSES.items()},
    "export": "convert, merge or cut traces",
    "report": "write a one-page report that works offline",
    "view": "open a trace in the Perfetto UI",
    "diff": "compare two traces by name",
    "gate": "pass or fail a build on its performance",
    "doctor": "which clock and sources work here, and why not the others",
}


class Command(Protocol):
    """A module of this package, or the command of an analysis."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...
    def execute(self, arguments: argparse.Namespace) -> int: ...


def load_command(name: str) -> Command:
    """Only the command that was chosen is imported."""
    if name in ANALYSES:
        # From deep in a chain of imports, NumPy can take 15 ms longer to load: CPython maps and
        # unmaps memory for every call that crosses the end of a chunk of its frame stack.
        import_module("numpy")
        from tickline._cli.analyse import AnalysisCommand

        return AnalysisCommand(import_named(ANALYSES[name].location))
    module = f"{name}.command" if name in ("run", "attach") else name
    return cast("Command", import_module(f"tickline._cli.{module}"))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {printable(message)} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="tickline", description="A tracing profiler for Python and PyTorch.")
    parser.add_argument("--version", action="version", version=f"tickline {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if words[:1] == [name]:
            # We use no BLAS, and its idle threads would spin while NumPy loads. The programs that
            # `run` and `gate` start must not inherit this setting.
            if name not in ("run", "gate"):
                os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            chosen = load_command(name)
            chosen.add_arguments(command)
    arguments = parser.parse_args(words)
    try:
        # `run` passes every signal on to its program.
        with nullcontext() if arguments.command == "run" else unwinding_on_signals():
            status = chosen.execute(arguments)
        if sys.stdout:
            sys.stdout.flush()
    except TicklineError as error:
        return _fail(str(error))
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Redirect stdout, so that the flush at
        # exit does not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    except MemoryError:
        return _fail("out of memory; allow this command more, or record a shorter run")
    except Exception as error:
        # An uncaught exception would exit with 1, which the gate uses for a regression.
        if os.environ.get("TICKLINE_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        return _fail(f"internal error: {error!r} (TICKLINE_DEBUG=1 shows the traceback)")
    return status


def _fail(message: str) -> int:
    if sys.stderr:
        print(f"tickline: {printable(message)}", file=sys.stderr)
    return BAD_INPUT
