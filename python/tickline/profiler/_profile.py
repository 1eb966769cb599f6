"""The profile object."""

from __future__ import annotations

import json
import os
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Self

from tickline import _recorder
from tickline._capture.session import Session
from tickline._capture.settings import Settings
from tickline._model.enums import ProfilerAction
from tickline._model.errors import ArgumentError, StateError, TicklineWarning
from tickline._recorder import Capture
from tickline.profiler._results import Results
from tickline.profiler._schedule import action_of

if TYPE_CHECKING:
    from tickline._analysis.summary import Summary
    from tickline._model.trace import Trace

_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)
_FORKED = "this process is a fork of the one that is profiling, which has its spans"


class profile:
    """Records every thread between `start()` and `stop()`, or inside a `with` block.

    It takes torch.profiler.profile's arguments, and these:

    executors: treat each `concurrent.futures` executor as a queue.
    max_bytes: the budget of each process; events past it are dropped and counted.
    """

    __module__ = "tickline.profiler"

    def __init__(
        self,
        *,
        schedule: Callable[[int], Any] | None = None,
        on_trace_ready: Callable[[profile], object] | None = None,
        acc_events: bool = False,
        calls: Literal["none", "own", "all"] = "none",
        executors: bool = False,
        children: bool | Literal["all"] = True,
        thread_time: bool = False,
        max_bytes: int | None = None,
        on_full: Literal["drop", "overwrite"] = "drop",
        capture_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self._settings = Settings(
            calls, executors, children, thread_time, max_bytes, on_full, capture_dir
        ).checked()
        self.schedule = schedule
        self.on_trace_ready = on_trace_ready
        self.acc_events = acc_events
        self.step_num = 0
        self.current_action = self._action_now()

        self._lock = threading.RLock()
        self._id = os.urandom(8).hex()
        self._metadata: dict[str, Any] = {}
        self._running = False
        self._session: Session | None = None
        self._step_scope: _recorder.OpenScope | None = None
        self._steps: list[int] = []  # of the cycle being recorded
        self._accumulated: list[Capture] = []
        self._last_cycle: Results | None = None
        self._results: Results | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        with self._lock:
            if self._running:
                raise StateError("this profile has already started; stop it first")
            self._begin_step()
            self._running = True

    def stop(self) -> None:
        """Does nothing if the profile is not running."""
        with self._lock:
            if not self._running:
                return
            self._running = False
            self._end_step()
            if self._session:
                self._end_cycle(announce=True)
            elif self._results is None:
                self._results = self._last_cycle = Results((), self._why_never_recorded())

    def step(self) -> None:
        """Mark the end of one step and the start of the next."""
        with self._lock:
            previous = self.current_action
            self._end_step()
            self.step_num += 1
            self.current_action = self._action_now()
            if not self._running:
                return
            if previous is ProfilerAction.RECORD_AND_SAVE:
                self._end_cycle(announce=True)
            elif previous is ProfilerAction.RECORD and self.current_action not in _RECORDING:
                message = "the schedule left RECORD without a RECORD_AND_SAVE, so nothing is saved"
                warnings.warn(message, TicklineWarning, stacklevel=2)
                self._end_cycle(announce=False)
            if self._running:  # on_trace_ready may have stopped the profile
                self._begin_step()

    @property
    def trace(self) -> Trace:
        """The last cycle that was recorded or, with `acc_events`, all of them."""
        with self._lock:
            return self._finished(self._results).trace(self._metadata)

    def snapshot(self) -> Trace:
        """What has been recorded so far, without stopping. Open spans are clipped and marked."""
        with self._lock:
            if self._session:
                captures = [*self._accumulated, *self._session.snapshot(self._steps)]
                results = Results(captures) if captures else Results((), _FORKED)
            elif self._running and self._results is None:
                results = Results((), self._why_never_recorded())
            else:
                return self.trace
        return results.trace(self._metadata)

    def key_averages(self) -> Summary:
        """Count and time per name; `.table()` prints it."""
        from tickline._analysis.summary import summarize

        return summarize(self.trace)

    def export_chrome_trace(
        self, path: str | os.PathLike[str], use_python_export: bool = False
    ) -> None:
        """Write the last cycle as Chrome trace JSON, gzipped if `path` ends in `.gz`."""
        from tickline._export import export_chrome_trace

        with self._lock:
            trace = self._finished(self._last_cycle).trace(self._metadata)
        export_chrome_trace(trace, path)

    def add_metadata(self, key: str, value: str) -> None:
        """Add a string to `trace.metadata` and to the top level of an export."""
        self._set_metadata(key, str(value))

    def add_metadata_json(self, key: str, value: str) -> None:
        """As `add_metadata`, for a value given as JSON."""
        try:
            parsed = json.loads(value)
        except ValueError as error:
            message = f"the value for {key!r} is not JSON ({error}); add_metadata takes plain text"
            raise ArgumentError(message) from None
        self._set_metadata(key, parsed)

    preset_metadata_json = add_metadata_json

    def _set_metadata(self, key: str, value: Any) -> None:
        with self._lock:
            self._metadata[str(key)] = value
            if self._session:
                self._session.publish(metadata={str(key): value})

    def _action_now(self) -> ProfilerAction:
        return action_of(self.schedule(self.step_num)) if self.schedule else ProfilerAction.RECORD

    def _begin_step(self) -> None:
        if self.current_action not in _RECORDING:
            return
        if self._session is None:
            self._session = Session(self._settings, self._id, self._metadata)
        elif not self.schedule:
            _recorder.mark_step(f"ProfilerStep#{self.step_num}")
        if self.schedule:
            self._steps.append(self.step_num)
            self._step_scope = _recorder.open_scope(f"ProfilerStep#{self.step_num}")

    def _end_step(self) -> None:
        if self._step_scope:
            self._step_scope.close()
            self._step_scope = None

    def _end_cycle(self, *, announce: bool) -> None:
        session, self._session = self._session, None
        assert session is not None
        steps, self._steps = self._steps, []
        if not (captures := session.stop(steps)):
            self._running = False
            self._results = self._last_cycle = Results((), _FORKED)
            return
        self._results = self._last_cycle = Results(captures)
        if self.acc_events:
            self._accumulated += captures
            if len(self._accumulated) > len(captures):
                self._results = Results(list(self._accumulated))
        if announce and self.on_trace_ready:
            self.on_trace_ready(self)

    def _why_never_recorded(self) -> str:
        if self.step_num == 0:
            return "step() was never called, so the schedule never reached an active step"
        return f"the schedule had not reached an active step after {self.step_num} calls of step()"

    def _finished(self, results: Results | None) -> Results:
        if results is not None:
            return results
        if self._running:
            raise StateError(
                "the profile is still running: ask after it has stopped, or use snapshot()"
            )
        raise StateError("the profile has not been run: use it in a `with` block, or call start()")
