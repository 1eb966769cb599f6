"""Runs a script or a module in this process, as `python` would.

The gate does this to time the program alone. `tickline run` does it only where Python's flags rule
out a sitecustomize; otherwise it starts the real thing.
"""

from __future__ import annotations

import atexit
import builtins
import importlib.machinery
import importlib.util
import marshal
import os
import pkgutil
import re
import runpy
import signal
import stat
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import CodeType, ModuleType, TracebackType
from typing import NamedTuple, NoReturn

from tickline._model.errors import ArgumentError
from tickline._record.processes.hidden_modules import is_in

_PYC_HEADER_BYTES = 16


class Program(NamedTuple):
    words: Sequence[str]  # what follows `python`
    argv: Sequence[str]
    first_path: str
    start: Callable[[ModuleType], object]

    @classmethod
    def module(cls, words: Sequence[str]) -> Program:
        name, *arguments = words
        package = name.partition(".")[0]
        here = importlib.machinery.PathFinder.find_spec(package, [os.getcwd()])
        if not package or not (here or package in sys.modules or importlib.util.find_spec(package)):
            raise ArgumentError(f"cannot run -m {name}: there is no module named {package!r}")
        return cls(["-m", *words], ["-m", *arguments], os.getcwd(), lambda main: _run_module(name))

    @classmethod
    def code(cls, words: Sequence[str]) -> Program:
        source, *arguments = words
        return cls(["-c", *words], ["-c", *arguments], "", lambda main: exec(source, vars(main)))

    @classmethod
    def script(cls, words: Sequence[str]) -> Program:
        if words[0] == "-":
            return cls(words, words, "", lambda main: _run_file(main, "<stdin>", 0))
        if not os.path.exists(words[0]):
            words = [_python_command(words[0]) or words[0], *words[1:]]
        path = os.path.abspath(words[0])
        # Keep Python from taking a script's name for an option.
        given = ["--", *words] if words[0].startswith("-") else words
        if pkgutil.get_importer(path) is not None:  # a folder or a zip file
            return cls(given, words, path, lambda main: _run_module("__main__", alter_argv=False))
        try:
            if not stat.S_ISFIFO(os.stat(path).st_mode):  # a pipe can be opened only once
                open(path, "rb").close()
        except OSError as error:
            raise ArgumentError(f"cannot run {words[0]}: {error.strerror}") from error
        folder = os.path.dirname(os.path.realpath(path))
        return cls(given, words, folder, lambda main: _run_file(main, path, path))

    def run(self, options: str) -> NoReturn:
        """Run the program under a profile, and exit as Python does: after its threads and handlers.

        `options` is JSON for `recording.start`.
        """
        # The supervisor, which usually starts a new interpreter instead, has no need of this.
        from tickline._cli.run import recording as run_recording

        main = ModuleType("__main__")
        vars(main).update(__builtins__=builtins)
        if sys.version_info < (3, 14):
            main.__annotations__ = {}
        sys.argv[:] = self.argv
        interrupted = False

        @atexit.register  # before the program's own handlers, and so run after them
        def finish() -> None:
            if interrupted:
                sys.stdout.flush()
                signal.signal(signal.SIGINT, signal.SIG_DFL)
                signal.raise_signal(signal.SIGINT)

        hidden = [] if sys.flags.safe_path else _hiding_modules_in(self.first_path)
        run_recording.start(options)
        for name in hidden:
            del sys.modules[name]
        if not sys.flags.safe_path or self.first_path == os.path.abspath(self.argv[0]):
            sys.path.insert(0, self.first_path)
        sys.modules["__main__"] = main
        try:
            self.start(main)
        except SystemExit:
            raise
        except BaseException as error:
            interrupted = isinstance(error, KeyboardInterrupt)
            run_recording.note_death(error)
            trace = _without_our_frames(error.__traceback__)
            sys.excepthook(type(error), error.with_traceback(trace), trace)
            sys.exit(1)
        sys.exit(0)


def _python_command(name: str) -> str | None:
    """The path of a command that is a Python script, such as those that pip installs."""
    import shutil  # which every run of the gate would otherwise wait for

    if (path := shutil.which(name)) is None:
        return None
    with suppress(OSError), open(path, "rb") as file:
        # Where the interpreter's path is long, pip names it on the second line.
        head = file.read(1024).splitlines()[:2]
        if re.match(rb"#!.*python|#!/bin/sh\n'''exec' .*python", b"\n".join(head)):
            return path
    raise ArgumentError(f"cannot run {name}: {path} is not a Python script; try -m with its module")


def _run_module(name: str, alter_argv: bool = True) -> object:
    # This is what the interpreter calls for -m. The public run_module() would restore our
    # `__main__` while the program's threads and exit handlers still need their own.
    return runpy._run_module_as_main(name, alter_argv)  # type: ignore[attr-defined]


def _hiding_modules_in(folder: str) -> list[str]:
    """The loaded modules of the standard library that would hide a module in `folder`."""
    tops = {name.partition(".")[0] for name in sys.modules} & sys.stdlib_module_names
    # Plain `python` also prefers built-in and frozen modules to the program's own.
    finders = importlib.machinery.BuiltinImporter, importlib.machinery.FrozenImporter
    own = {
        top for top in tops if is_in([folder], top) and not any(f.find_spec(top) for f in finders)
    }
    return [name for name in sys.modules if name.partition(".")[0] in own]


def _run_file(main: ModuleType, path: str, file: str | int) -> None:
    with open(file, "rb", closefd=file != 0) as opened:
        source = opened.read()
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __loader__=loader)
    code: CodeType
    if source.startswith(importlib.util.MAGIC_NUMBER):
        code = marshal.loads(source[_PYC_HEADER_BYTES:])
    else:
        code = compile(source, path, "exec", dont_inherit=True)
    exec(code, vars(main))


def _without_our_frames(trace: TracebackType | None) -> TracebackType | None:
    while trace and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    return trace
