"""Treats each `concurrent.futures` executor as a queue."""

from __future__ import annotations

import functools
import itertools
import os
from _contextvars import Context
from _weakref import ref
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from tickline import _recorder
from tickline._capture.annotations import Ticket, dequeue, enqueue
from tickline._capture.facts import note_once
from tickline._capture.imports import imported
from tickline._capture.naming import is_a, name_of, stored
from tickline._capture.patching import Arguments, patch
from tickline._capture.settings import Settings

_LOSS = "the tasks of some executors are missing"

# A flight recorder never forgets a name, so it gives only so many executors one of their own.
_MOST_NAMED, _BUDGET_PER_NAME = 1000, 8192

_uses: dict[str, Iterator[int]] = {}


def watch_executors(undo: ExitStack, settings: Settings) -> None:
    names = _QueueNames(settings)

    def with_ticket(arguments: Arguments) -> Arguments | None:
        if len(arguments) < 2:
            return None  # for the executor's own error
        executor, function, *rest = arguments
        interpreters = imported("concurrent.futures.interpreter")
        if interpreters and is_a(executor, interpreters.InterpreterPoolExecutor):
            message = "the tasks of an InterpreterPoolExecutor are missing: tickline cannot load"
            note_once("unrecorded_interpreters", f"{message} in a subinterpreter")
            return None
        ticket = enqueue(names.of(executor))
        return executor, _Task(ticket, _task_name(function), function), *rest

    patch(undo, "concurrent.futures.thread", "ThreadPoolExecutor.submit", _LOSS, before=with_ticket)
    patch(
        undo, "concurrent.futures.process", "ProcessPoolExecutor.submit", _LOSS, before=with_ticket
    )


class _Task:
    """A class and not a closure, so that a process pool can pickle it."""

    def __init__(self, ticket: Ticket, name: str, function: Callable[..., Any]) -> None:
        self._ticket = ticket
        self._name = name
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with dequeue(self._ticket, self._name):
            return self._function(*args, **kwargs)


class _QueueNames:
    """No two executors that are alive at once have the same, in any recorded process."""

    def __init__(self, settings: Settings) -> None:
        limit = min(_MOST_NAMED, settings.budget // _BUDGET_PER_NAME)
        self._own_names_left = limit if settings.on_full == "overwrite" else float("inf")
        self._shared: list[ref[Any]] = []  # the latest executor to have each shared name

    def of(self, executor: object) -> str:
        attributes = _recorder.attributes_of(executor)
        if "_tickline_queue" not in attributes:
            self._own_names_left -= 1
            name = _own_name(executor) if self._own_names_left >= 0 else self._shared_name(executor)
            if _recorder.followed_settings() is not None:
                name += f" in process {os.getpid()}"
            attributes.setdefault("_tickline_queue", name)
        return str(attributes["_tickline_queue"])

    def _shared_name(self, executor: object) -> str:
        shared = self._shared
        free = next((at for at, user in enumerate(shared) if user() is None), len(shared))
        shared[free : free + 1] = [ref(executor)]
        return f"later executors ({free + 1})"


def _own_name(executor: object) -> str:
    prefix = stored(executor, "_thread_name_prefix")
    has_prefix = type(prefix) is str and prefix
    base = prefix if has_prefix else stored(type(executor), "__name__")
    use = next(_uses.setdefault(base, itertools.count()))
    return f"{base}-{use}" if not has_prefix else f"{base} ({use + 1})" if use else str(base)


def _task_name(function: Any) -> str:
    """Look through the wrappers that asyncio.to_thread and a process pool's map() add."""
    if type(function) is functools.partial and function.args:
        runs_in_context = type(stored(function.func, "__self__")) is Context
        if runs_in_context or name_of(function.func) == "_process_chunk":
            function = function.args[0]
    return name_of(function)
