"""When a profile records: its steps, and the cycles that its schedule makes of them."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from tickline import _recorder
from tickline._model.enums import ProfilerAction
from tickline._model.errors import StateError
from tickline._record.facts import warn
from tickline._record.machine import this_machine
from tickline._record.session import Session
from tickline._record.settings import Settings
from tickline._record.sources.running import Sources
from tickline._record.sources.torch import other_profiler
from tickline._recorder import Capture
from tickline.profiler._results import Results
from tickline.profiler._schedule import action_of

if TYPE_CHECKING:
    from tickline._model.trace import Trace

_FORKED = "this process is a fork of the one that is profiling, which has its spans"
_NOT_COPIED = frozenset(
    {"_pid", "_lock", "_id", "_running", "_session", "_warming_up", "_step_scope", "_steps"}
)


class Cycles:
    def __init__(
        self,
        settings: Settings,
        schedule: Callable[[int], Any] | None,
        on_trace_ready: Callable[[Any], object] | None,
        acc_events: bool,
        observer: Any,
    ) -> None:
        self._settings = settings
        self.schedule = schedule
        self.on_trace_ready = on_trace_ready
        self.acc_events = acc_events
        self.execution_trace_observer = observer
        self.step_num = 0
        self.current_action = self._action_now()

        self._metadata: dict[str, Any] = {"machine": this_machine()}
        self._accumulated: list[Capture] = []
        self._last_cycle: Results | None = None
        self._results: Results | None = None
        # When the latest cycle began and ended, on the monotonic clock, or 0.
        self._began_ns = self._ended_ns = 0
        self._set_up_stopped()

    def _set_up_stopped(self) -> None:
        """Sets the attributes in _NOT_COPIED."""
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._id = os.urandom(8).hex()
        self._running = False
        self._session: Session | None = None
        self._warming_up: Sources | None = None  # the sources of the next cycle
        self._step_scope: _recorder.OpenScope | None = None
        self._steps: list[int] = []  # of the cycle being recorded

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the options and the finished cycles of this profile, and is not running."""
        with self._lock:
            state = {key: value for key, value in vars(self).items() if key not in _NOT_COPIED}
        # These are changed in place, so even a shallow copy needs its own.
        for key in ("_metadata", "_accumulated", "_results", "_last_cycle"):
            state[key] = copy.copy(state[key])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._set_up_stopped()
        if self._results is None:
            self._metadata["machine"] = this_machine()  # it may have been sent to another

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.stop()
        finally:
            if self.execution_trace_observer:
                self.execution_trace_observer.cleanup()

    def start(self) -> None:
        with self._lock:
            if self._running:
                raise StateError("this profile has already started; stop it first")
            Sources(self._settings).prepare()
            self._pid = os.getpid()
            self._begin_step()
            self._running = True

    def stop(self) -> None:
        """Does nothing if the profile is not running."""
        with self._lock:
            if not self._is_running():
                return
            self._running = False
            self._end_warm_up()
            self._end_step()
            is_ready = self._end_cycle()
            if self._results is None:
                self._results = self._last_cycle = Results((), self._why_never_recorded())
        if is_ready and self.on_trace_ready:
            self.on_trace_ready(self)

    def step(self) -> None:
        """Mark the end of one step and the start of the next."""
        with self._lock:
            previous, running = self.current_action, self._is_running()
            self._end_step()
            step = self.step_num = self.step_num + 1
            self.current_action = self._action_now()
            if not running:
                return
            is_ready = previous is ProfilerAction.RECORD_AND_SAVE and self._end_cycle()
            if previous is ProfilerAction.RECORD and not self._should_record():
                self._end_cycle()
                warn("the schedule left RECORD without a RECORD_AND_SAVE, so nothing is saved")
            if not (handler := is_ready and self.on_trace_ready):
                return self._begin_step()
        # Outside the lock, so that other threads can take snapshots while it exports.
        handler(self)
        with self._lock:
            if self._running and self.step_num == step and self._session is None:
                self._begin_step()

    @property
    def trace(self) -> Trace:
        """The last cycle that was recorded or, with `acc_events`, all of them."""
        with self._lock:
            return self._finished(self._results).trace(self._metadata)

    def snapshot(self) -> Trace:
        """What has been recorded so far, without stopping or waiting for a device.

        Open spans are clipped and marked.
        """
        _recorder.hide_calls(True)
        try:
            return self._snapshot()
        finally:
            _recorder.hide_calls(False)

    def _snapshot(self) -> Trace:
        with self._lock:
            if self._is_running() and self._session:
                results = Results([*self._accumulated, *self._session.snapshot(self._steps)])
            elif self._running and self._results is None:
                results = Results((), self._why_never_recorded())
            else:
                return self.trace
        return results.trace(self._metadata)

    def _before_cycle(self) -> None:
        """For a subclass that has metadata to add."""

    def _latest_trace(self) -> Trace:
        with self._lock:
            return self._finished(self._last_cycle).trace(self._metadata)

    def _set_metadata(self, key: str, value: Any) -> None:
        with self._lock:
            self._metadata[str(key)] = value
            if self._session:
                self._session.publish(metadata={str(key): value})

    def _is_running(self) -> bool:
        if self._running and self._pid != os.getpid():
            self._running, self._session, self._step_scope = False, None, None
            self._results = self._last_cycle = Results((), _FORKED)
        return self._running

    def _action_now(self) -> ProfilerAction:
        return action_of(self.schedule(self.step_num)) if self.schedule else ProfilerAction.RECORD

    def _should_record(self) -> bool:
        action = self.current_action
        return action is ProfilerAction.RECORD or action is ProfilerAction.RECORD_AND_SAVE

    def _begin_step(self) -> None:
        if self.current_action is ProfilerAction.WARMUP:
            self._warming_up = self._warming_up or Sources(self._settings)
            self._warming_up.warm_up()
            return
        if not self._should_record():
            self._end_warm_up()
            return
        before = _recorder.ticks()
        if self._session is None:
            sources, self._warming_up = self._warming_up or Sources(self._settings), None
            try:
                self._before_cycle()
                self._session = Session(sources, self._id, self._metadata)
            except BaseException:
                sources.stop()
                raise
            self._began_ns, self._ended_ns = _recorder.monotonic_ns(), 0
            if self.execution_trace_observer:
                self._start_observer(self._session)
        elif not self.schedule:
            _recorder.mark_step(f"ProfilerStep#{self.step_num}")
            _recorder.note_step(before)
        if self.schedule:
            self._steps.append(self.step_num)
            self._step_scope = _recorder.open_scope(f"ProfilerStep#{self.step_num}")
            _recorder.note_step(before)

    def _end_warm_up(self) -> None:
        if sources := self._warming_up:
            self._warming_up = None
            sources.stop()

    def _start_observer(self, session: Session) -> None:
        try:
            self.execution_trace_observer.start()
        except BaseException:
            self._session = None
            session.stop()
            raise

    def _end_step(self) -> None:
        if self._step_scope:
            self._step_scope.close()
            self._step_scope = None

    def _end_cycle(self) -> bool:
        """Stop the cycle that is being recorded. Returns False if there is none."""
        session, self._session = self._session, None
        steps, self._steps = self._steps, []
        if session is None:
            return False
        self._ended_ns = _recorder.monotonic_ns()
        observer = self.execution_trace_observer
        # torch's own profiler hands its operators over only as the session stops.
        stops_last = other_profiler.runs_for_us
        try:
            if observer and not stops_last:
                observer.stop()
        finally:
            captures = session.stop(steps)
        if observer and stops_last:
            observer.stop()
        self._results = self._last_cycle = Results(captures)
        if self.acc_events:
            self._accumulated += captures
            if len(self._accumulated) > len(captures):
                self._results = Results(list(self._accumulated))
        return True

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
