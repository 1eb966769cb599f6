"""Treats each `concurrent.futures` executor as a queue."""

from __future__ import annotations

import functools
import itertools
import os
import sys
from _contextvars import Context
from _weakref import ref
from collections.abc import Callable, Iterator
from typing import Any

from tickline import _recorder
from tickline._model import waits
from tickline._record.annotations import Ticket, dequeue, enqueue
from tickline._record.facts import note_once, publish
from tickline._record.import_hooks import imported
from tickline._record.introspection import is_a, name_of, stored
from tickline._record.patching import Arguments, patch
from tickline._record.settings import Settings
from tickline._record.sources.base import Source
from tickline._recorder import monotonic_ns, thread_time_ns

_LOSS = "the tasks of some executors are missing"

# A flight recorder never overwrites names, so only a limited number of executors get their own.
_MOST_NAMED, _BUDGET_PER_NAME = 1000, 8192

_uses: dict[str, Iterator[int]] = {}

# For each executor: its tasks' time on the CPU, and their wall time. With these, `explain` can tell
# workers that keep the cores busy from workers that only wait.
_task_times: dict[str, tuple[int, int]] = {}
_MOST_TIMED = 64
os.register_at_fork(after_in_child=_task_times.clear)


class Executors(Source):
    def start(self) -> None:
        self._names = _QueueNames(self.settings)
        self._sized: set[str] = set()  # the queues whose number of workers has been published
        _task_times.clear()
        self.undo.callback(self.flush)
        wrap = functools.partial(patch, self.undo, loss=_LOSS)
        for module, kind in (
            ("concurrent.futures.thread", "ThreadPoolExecutor"),
            ("concurrent.futures.process", "ProcessPoolExecutor"),
        ):
            wrap(
                module,
                f"{kind}.submit",
                before=self._with_ticket,
                returned=_remember_ticket,
                # What stands in for `submit` may be a fake, or may pass its tasks on to the real
                # one. Only the real one makes a work item.
                if_replaced=functools.partial(
                    wrap, module, "_WorkItem.__init__", after=self._give_item_a_ticket
                ),
            )
            wrap(module, f"{kind}.shutdown", returned=_mark_drained, optional=True)
        for method in ("Future.result", "Future.exception"):
            wrap("concurrent.futures._base", method, returned=_mark_result, optional=True)

    def flush(self) -> None:
        if _task_times:
            publish(pools=dict(_task_times))

    def _with_ticket(self, arguments: Arguments) -> Arguments | None:
        """Replace the submitted function with one that records a span around it."""
        if len(arguments) < 2:
            return None  # so that the executor raises its own error
        executor, function, *rest = arguments
        interpreters = imported("concurrent.futures.interpreter")
        if interpreters and is_a(executor, interpreters.InterpreterPoolExecutor):
            note_once("unrecorded_interpreters")
            return None
        ticket = enqueue(queue := self._names.of(executor))
        if queue not in self._sized and len(self._sized) < _MOST_TIMED:
            self._sized.add(queue)
            if type(workers := stored(executor, "_max_workers")) is int:
                publish(workers={queue: workers})
        return executor, _Task(ticket, _task_name(function), function), *rest

    def _give_item_a_ticket(self, arguments: Arguments) -> None:
        item = _recorder.attributes_of(arguments[0])
        executor = sys._getframe(2).f_locals["self"]  # of `submit`, which called our wrapper
        # From Python 3.14, a thread's item holds the function and its arguments in one tuple.
        function = item["fn"] if "fn" in item else item["task"]
        if type(function) is tuple and (given := self._with_ticket((executor, *function))):
            item["task"] = given[1:]
        elif "fn" in item and (given := self._with_ticket((executor, function))):
            item["fn"] = given[1]
        else:
            return
        _remember_ticket(given, item["future"])


def _remember_ticket(arguments: Arguments, future: object) -> None:
    if len(arguments) > 1 and type(task := arguments[1]) is _Task:
        for holder in (future, arguments[0]):
            _recorder.attributes_of(holder)["_tickline_ticket"] = task._ticket._number


def _mark_ticket(role: str, arguments: Arguments, _: object) -> None:
    if ticket := _recorder.attributes_of(arguments[0]).get("_tickline_ticket"):
        _recorder.mark_wait(role, ticket, 0.0)


_mark_result = functools.partial(_mark_ticket, waits.HAS_RESULT)
_mark_drained = functools.partial(_mark_ticket, waits.HAS_DRAINED)


class _Task:
    """A class and not a closure, so that a process pool can pickle it."""

    def __init__(self, ticket: Ticket, name: str, function: Callable[..., Any]) -> None:
        self._ticket = ticket
        self._name = name
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        began = thread_time_ns(), monotonic_ns()
        try:
            with dequeue(self._ticket, self._name):
                return self._function(*args, **kwargs)
        finally:
            _add_task_time(self._ticket._queue, *began)


def _add_task_time(queue: str, cpu_began: int, wall_began: int) -> None:
    """Without a lock, so a task may be missed now and then. Only the ratio of the sums is used."""
    if queue in _task_times or len(_task_times) < _MOST_TIMED:
        cpu, wall = _task_times.get(queue, (0, 0))
        cpu += thread_time_ns() - cpu_began
        _task_times[queue] = cpu, wall + monotonic_ns() - wall_began


class _QueueNames:
    """Names each executor's queue. No two live executors share a name, even across processes."""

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
        shared[free : free + 1] = [ref(executor)]  # replaces that entry, or appends
        return f"later executors ({free + 1})"


def _own_name(executor: object) -> str:
    prefix = stored(executor, "_thread_name_prefix")
    has_prefix = type(prefix) is str and prefix
    base = prefix if has_prefix else stored(type(executor), "__name__")
    use = next(_uses.setdefault(base, itertools.count()))
    if not has_prefix:
        return f"{base}-{use}"
    return f"{base} ({use + 1})" if use else str(base)


def _task_name(function: Any) -> str:
    """Look through the wrappers of requests, of asyncio.to_thread and of a process pool's map()."""
    if type(function) is functools.partial and name_of(function.func) == "_work_for_request":
        function = function.args[-1]
    if type(function) is functools.partial and function.args:
        runs_in_context = type(stored(function.func, "__self__")) is Context
        if runs_in_context or name_of(function.func) == "_process_chunk":
            function = function.args[0]
    return name_of(function)
