"""Spans as decorators."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from tickline import _recorder
from tickline._record.introspection import name_of
from tickline._recorder import Span

_Function = Callable[..., Any]


def decorate(span: Span | None, target: Any) -> Any:
    """Wrap `target` in a function of the same sort. Without a span, use its qualified name."""
    if isinstance(target, staticmethod | classmethod):
        return type(target)(decorate(span, target.__func__))
    if isinstance(target, property) and target.fget:
        return target.getter(decorate(span, target.fget))
    if not callable(target) or isinstance(target, type):
        given = f"the class {target.__name__}" if callable(target) else type(target).__name__
        wanted = "a span can decorate" if span else "span() needs a str for a name, or"
        raise TypeError(f"{wanted} a function, not {given}")

    span = span or _recorder.span(name_of(target))
    if inspect.iscoroutinefunction(target):
        wrap = _wrap_coroutine
    elif inspect.isasyncgenfunction(target):
        wrap = _wrap_async_generator
    elif inspect.isgeneratorfunction(target):
        wrap = _wrap_generator
    else:
        wrap = _wrap_function
    wrapper = wrap(span, target)
    # torch.compile keeps a few compilations for each code object, which all wrappers would share.
    wrapper.__code__ = wrapper.__code__.replace()
    return functools.wraps(target)(wrapper)


def _wrap_function(span: Span, function: _Function) -> _Function:
    def traced(*args: Any, **kwargs: Any) -> Any:
        with span:
            return function(*args, **kwargs)

    return traced


def _wrap_coroutine(span: Span, function: _Function) -> _Function:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        with span:
            return await function(*args, **kwargs)

    return traced


def _wrap_generator(span: Span, function: _Function) -> _Function:
    """Each resumption is a span, so the consumer's time between items is left out."""
    resumed = _recorder.resumption_of(span)

    def traced(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        del args, kwargs
        resume, sent, run = generator.send, [None], span
        while True:
            try:
                with run:
                    # Items pass through a list that is emptied at once, so that this frame keeps
                    # none alive.
                    produced = [resume(sent.pop())]
            except StopIteration as finished:
                return finished.value
            run = resumed
            try:
                resume, sent = generator.send, [(yield produced.pop())]
            except BaseException as thrown:
                resume, sent = generator.throw, [thrown]  # type: ignore[list-item]

    return traced


def _wrap_async_generator(span: Span, function: _Function) -> _Function:
    resumed = _recorder.resumption_of(span)

    async def traced(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        del args, kwargs
        step, run = _first_step(generator), span
        while True:
            try:
                with run:
                    produced = [await step]
            except StopAsyncIteration:
                return
            run = resumed
            try:
                step = generator.asend((yield produced.pop()))
            except BaseException as thrown:
                step = generator.athrow(thrown)

    return traced


def _first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """Keep the event loop from closing `generator` itself while its wrapper is closing it."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
