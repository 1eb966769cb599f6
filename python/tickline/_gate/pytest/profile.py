"""The profile that records one test."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import pytest

from tickline._gate.pytest.functions import without_calls
from tickline._model.trace import Trace
from tickline._recorder import monotonic_ns
from tickline.profiler import profile


class ProfileOfTest(profile):
    """A test's profile, which is already running when the test gets it.

    Its `trace` is what has been recorded so far. The first `with` block drops what came before it,
    and every block counts.
    """

    wall_ns = 0  # of all that counts
    _began: int | None = None
    _is_narrowed = False
    _open_blocks = 0

    def __enter__(self) -> Self:
        if not self._is_narrowed:
            self._forget()
            self._is_narrowed = True
        self._switch(True)
        self._open_blocks += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._open_blocks = max(self._open_blocks - 1, 0)
        if not self._open_blocks:
            super().__exit__(*exception)

    def start(self) -> None:
        super().start()
        self._began = monotonic_ns()

    def stop(self) -> None:
        if self._began is not None:
            self.wall_ns, self._began = self.wall_ns + monotonic_ns() - self._began, None
        super().stop()

    @contextmanager
    def of_body(self, named_calls: Sequence[str]) -> Iterator[None]:
        """Record the test's body, and forget whatever its fixtures recorded."""
        self._forget()
        self._is_narrowed, self._open_blocks = False, 0
        self._settings = self._settings._replace(named_calls=named_calls)
        self.start()
        try:
            yield
        finally:
            self._is_narrowed = True
            super().__exit__()

    @contextmanager
    def switched(self, *, on: bool) -> Iterator[None]:
        """Record during the block, or do not, and then go on as before."""
        was_on = self._began is not None
        self._switch(on)
        try:
            yield
        finally:
            self._switch(was_on)

    def snapshot(self) -> Trace:
        return self._as_asked(super().snapshot())

    @property
    def asks_for_calls(self) -> bool:
        return self._settings.asks_for_calls

    @property
    def whole_trace(self) -> Trace:
        """With the functions that were traced only because a rule might name them."""
        return super().snapshot() if self._session else super().trace

    @property
    def trace(self) -> Trace:
        return self._as_asked(self.whole_trace)

    def _latest_trace(self) -> Trace:
        return self.trace

    def _as_asked(self, trace: Trace) -> Trace:
        return trace if self.asks_for_calls else without_calls(trace)

    def _switch(self, on: bool) -> None:
        if not on:
            self.stop()
        elif self._began is None:
            self.start()

    def _forget(self) -> None:
        self.stop()
        self._accumulated, self._results, self.wall_ns = [], None, 0


PROFILE = pytest.StashKey[ProfileOfTest]()


def profile_of(item: pytest.Item) -> ProfileOfTest:
    if PROFILE not in item.stash:
        options: dict[str, Any] = {"executors": True, "children": "all"}
        if any("allocated" in mark.kwargs for mark in item.iter_markers("tickline_budget")):
            options["profile_memory"] = True
        for mark in reversed(list(item.iter_markers("tickline_profile"))):
            options |= mark.kwargs
        options["acc_events"] = True  # so that every block counts
        item.stash[PROFILE] = ProfileOfTest(**options)
    return item.stash[PROFILE]
