"""Records a test that uses a `benchmark` fixture, from pytest-benchmark or from another plugin.

A plugin calibrates the number of its rounds, so counts over all of them would differ from run to
run. One call is recorded instead.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import pytest

from tickline import _recorder
from tickline._gate.pytest.profile import ProfileOfTest

_Function = Callable[..., Any]


def benchmarks_of(item: pytest.Item) -> list[Any]:
    """The fixtures with pytest-benchmark's interface. Any other is part of the test's body."""
    fixtures = getattr(item, "funcargs", {})
    found = (fixtures.get(name) for name in ("benchmark", "codspeed_benchmark"))
    return list({id(x): x for x in found if callable(x) and hasattr(x, "extra_info")}.values())


def record_one_call(benchmark: Any, recording: ProfileOfTest) -> None:
    # Other fixtures may hold this one already, so its class changes and no proxy takes its place.
    class Recorded(type(benchmark)):  # type: ignore[misc]
        __slots__ = ()

        def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
            if not args or not callable(function := args[0]):
                return super().__call__(*args, **kwargs)
            with recording:
                with recording.switched(on=False):
                    if not _is_timing(self):
                        first = _recording_first_call(function, recording)
                        return super().__call__(first, *args[1:], **kwargs)
                    result = super().__call__(*args, **kwargs)
                function(*args[1:], **kwargs)
            return result

        def pedantic(self, /, *args: Any, **kwargs: Any) -> Any:
            """The test has fixed the number of calls, so record those and add none."""
            with recording, _hook_only_inside() as hooked:
                given = {key: hooked(value) for key, value in kwargs.items()}
                return super().pedantic(*map(hooked, args), **given)

    # A plugin may disguise its class with a `__class__` of its own. A class that is written in C
    # cannot change, and all of its rounds are then recorded.
    with suppress(TypeError):
        vars(object)["__class__"].__set__(benchmark, Recorded)


def _is_timing(benchmark: Any) -> bool:
    """Whether the plugin is known to be measuring, and so to call the function again and again."""
    is_codspeed_on = getattr(getattr(benchmark, "_plugin", None), "is_codspeed_enabled", False)
    return is_codspeed_on is True or getattr(benchmark, "disabled", None) is False


def _recording_first_call(function: _Function, recording: ProfileOfTest) -> _Function:
    """For a plugin that may call it just once, and for which one more call might be wrong."""
    turns: Iterator[AbstractContextManager[object]] = iter([recording.switched(on=True)])
    unrecorded = nullcontext()

    def call(*args: Any, **kwargs: Any) -> Any:
        with next(turns, unrecorded):
            return function(*args, **kwargs)

    async def await_call(*args: Any, **kwargs: Any) -> Any:
        with next(turns, unrecorded):
            return await function(*args, **kwargs)

    return functools.wraps(function)(await_call if inspect.iscoroutinefunction(function) else call)


@contextmanager
def _hook_only_inside() -> Iterator[Callable[[Any], Any]]:
    """Yields a decorator. Meanwhile, this thread's calls are traced only in what that decorates.

    pytest-benchmark removes the profile hook, which Python 3.11 needs, during its rounds.
    """
    if hasattr(sys, "monitoring") or sys.getprofile() is None:
        yield lambda function: function
        return

    def hooked(function: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            _recorder.hook_this_thread()
            try:
                return function(*args, **kwargs)
            finally:
                _recorder.unhook_this_thread()

        return functools.wraps(function)(call) if callable(function) else function

    _recorder.unhook_this_thread()
    try:
        yield hooked
    finally:
        _recorder.hook_this_thread()
