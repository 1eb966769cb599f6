"""Ties a request to the tasks and the pool work that it starts, and to Django's routes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tickline._model.requests import POOL_TURN
from tickline._record.import_hooks import when_imported
from tickline._record.patching import Arguments, patch
from tickline._record.sources.base import Source
from tickline._recorder import (
    ROUTE_KEY,
    Request,
    attributes_of,
    current_strand,
    following_tasks,
    strand_on_thread,
    ticks,
    with_followed_task,
)

_LOSS = "some tasks or pool work of requests count only as time that those awaited"


class RequestWork(Source):
    def start(self) -> None:
        wrap = partial(patch, self.undo, loss=_LOSS, optional=True)
        wrap("asyncio.base_events", "BaseEventLoop.create_task", before=with_followed_task)
        self.undo.callback(when_imported("uvloop", self._hook_uvloop, _LOSS))
        wrap("concurrent.futures.thread", "ThreadPoolExecutor.submit", before=partial(_in_pool, 1))
        wrap("anyio.to_thread", "run_sync", before=partial(_in_pool, 0))
        wrap(
            "django.core.handlers.base",
            "BaseHandler.resolve_request",
            loss="Django's requests lack their route",
            returned=_note_django_route,
        )

    def _hook_uvloop(self, uvloop: Any) -> None:
        """Its loop inherits the method from a native class, which cannot be changed."""
        loop = uvloop.Loop
        if "create_task" in vars(loop):
            patch(self.undo, "uvloop", "Loop.create_task", _LOSS, before=with_followed_task)
            return
        loop.create_task = method = following_tasks(loop.create_task)

        def restore() -> None:
            # If someone has wrapped ours since, it has to stay.
            if vars(loop).get("create_task") is method:
                del loop.create_task

        self.undo.callback(restore)


def _in_pool(at: int, arguments: Arguments) -> Arguments | None:
    """The function to run is the argument at this position."""
    if len(arguments) <= at or not (strand := current_strand()):
        return None
    request, parent = strand
    work = partial(_work_for_request, request, request.branch(), parent, arguments[at])
    return *arguments[:at], work, *arguments[at + 1 :]


def _work_for_request(
    request: Request,
    strand: int,
    parent: int,
    work: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    start, token = ticks(), strand_on_thread.set((request, strand))
    try:
        return work(*args, **kwargs)
    finally:
        strand_on_thread.reset(token)
        request.record_turn(POOL_TURN, start, strand, parent)


def _note_django_route(arguments: Arguments, match: Any) -> None:
    request = attributes_of(arguments[1])
    if type(given := request.get("scope") or request.get("environ")) is dict:
        given.setdefault(ROUTE_KEY, "/" + match.route.removeprefix("^").removesuffix("$"))
