"""Parses the command line and turns failures into exit statuses."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from tickline import __version__
from tickline._model.errors import TicklineError
from tickline._text.cells import printable

BAD_INPUT = 2

# Each is a module here, with `add_arguments(parser)` and `execute(arguments) -> int`. Only the
# chosen one is imported.
_COMMANDS = {
    "run": "run a Python program and show where its time went",
    "table": "time per name",
    "queue": "queue depth, idle time and its causes, and the spans to blame",
    "copies": "memory copies by direction, with bandwidth",
    "steps": "each step's device work, data wait and host work, and the straggler among ranks",
    "export": "convert, merge or cut traces",
    "report": "write a one-page report that works offline",
    "view": "open a trace in the Perfetto UI",
    "diff": "compare two traces by name",
    "gate": "pass or fail a build on its performance",
    "doctor": "which clock and sources work here, and why not the others",
}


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
            if name not in ("run", "gate"):  # whose programs would inherit it
                # Nothing of ours uses BLAS, whose idle threads would spin while NumPy loads.
                os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            module = import_module(f"tickline._cli.{name}")
            module.add_arguments(command)
    arguments = parser.parse_args(words)
    try:
        status: int = module.execute(arguments)
        if sys.stdout:
            sys.stdout.flush()
    except TicklineError as error:
        return _fail(str(error))
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Keep the exit-time flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    except MemoryError:
        return _fail("out of memory; allow this command more, or record a shorter run")
    except Exception as error:
        # Status 1 means a regression, so a fault of ours must not end in Python's default.
        if os.environ.get("TICKLINE_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        return _fail(f"internal error: {error!r} (TICKLINE_DEBUG=1 shows the traceback)")
    return status


def _fail(message: str) -> int:
    if sys.stderr:
        print(f"tickline: {printable(message)}", file=sys.stderr)
    return BAD_INPUT
