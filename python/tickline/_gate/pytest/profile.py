"""The profile that records one test."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, Self

import pytest

from tickline._model.trace import Trace
from tickline.profiler import profile


class ProfileOfTest(profile):
    """A test's profile, which is already running when the test gets it.

    Its `trace` is what has been recorded so far, and entering it starts the recording again.
    """

    wall_ns = 0  # from the latest start to its stop
    _began: int | None = None

    def __enter__(self) -> Self:
        self.stop()
        self.start()
        return self

    def start(self) -> None:
        super().start()
        self._began = time.perf_counter_ns()

    def stop(self) -> None:
        if self._began is not None:
            self.wall_ns, self._began = time.perf_counter_ns() - self._began, None
        super().stop()

    @property
    def trace(self) -> Trace:
        return self.snapshot() if self._session else super().trace


PROFILE = pytest.StashKey[ProfileOfTest]()


def profile_of(item: pytest.Item) -> ProfileOfTest:
    if PROFILE not in item.stash:
        options: dict[str, Any] = {"executors": True}
        if any("allocated" in mark.kwargs for mark in item.iter_markers("tickline_budget")):
            options["profile_memory"] = True
        for mark in reversed(list(item.iter_markers("tickline_profile"))):
            options |= mark.kwargs
        item.stash[PROFILE] = ProfileOfTest(**options)
    return item.stash[PROFILE]


def record_one_call(benchmark: Any, recording: ProfileOfTest) -> None:
    """Make pytest-benchmark's fixture time its rounds unrecorded, and then record one more call.

    It calibrates the number of rounds, so counts over all of them would differ from run to run.
    """

    class Recorded(type(benchmark)):  # type: ignore[misc]
        def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            if self.disabled:  # a disabled benchmark calls the function just once
                with recording:
                    return super().__call__(function, *args, **kwargs)
            recording.stop()
            result = super().__call__(function, *args, **kwargs)
            with recording:
                function(*args, **kwargs)
            return result

        def pedantic(self, *args: Any, **kwargs: Any) -> Any:
            """The test has fixed the number of calls, so record those and add none."""
            with recording:
                return super().pedantic(*args, **kwargs)

    benchmark.__class__ = Recorded
