"""Treats each `concurrent.futures` executor as a queue."""

import contextvars
import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from tickline import _recorder
from tickline._capture.annotations import Ticket, dequeue, enqueue
from tickline._capture.decorating import name_of
from tickline._capture.patching import wrap_method

_uses: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)


def watch_executors(undo: ExitStack) -> None:
    def submit(original: Callable[..., Any], executor: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not args:
            return original(executor, **kwargs)  # for the executor's own error
        function, *rest = args
        ticket = enqueue(_queue_name(executor))
        return original(executor, _Task(ticket, _task_name(function), function), *rest, **kwargs)

    wrap_method(undo, "concurrent.futures.thread", "ThreadPoolExecutor.submit", submit)
    wrap_method(undo, "concurrent.futures.process", "ProcessPoolExecutor.submit", submit)


class _Task:
    """A class and not a closure, so that a process pool can pickle it."""

    def __init__(self, ticket: Ticket, name: str, function: Callable[..., Any]) -> None:
        self._ticket = ticket
        self._name = name
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with dequeue(self._ticket, self._name):
            return self._function(*args, **kwargs)


def _queue_name(executor: Any) -> str:
    """Unique among the executors of all recorded processes."""
    if name := vars(executor).get("_tickline_queue"):
        return str(name)
    prefix = getattr(executor, "_thread_name_prefix", None)
    base = str(prefix or type(executor).__name__)
    use = next(_uses[base])
    name = f"{base}-{use}" if not prefix else f"{base} ({use + 1})" if use else base
    if _recorder.followed_settings() is not None:
        name += f" in process {os.getpid()}"
    return str(vars(executor).setdefault("_tickline_queue", name))


def _task_name(function: Any) -> str:
    """Look through the wrappers that asyncio.to_thread and a process pool's map() add."""
    if isinstance(function, functools.partial) and function.args:
        runs_in_context = isinstance(getattr(function.func, "__self__", None), contextvars.Context)
        if runs_in_context or name_of(function.func) == "_process_chunk":
            function = function.args[0]
    return name_of(function)
