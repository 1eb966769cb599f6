"""Records the events of an execution trace, whether or not a profile is recording too."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from tickline import _recorder
from tickline._model.errors import StateError
from tickline._record.facts import warn
from tickline._record.session import Session
from tickline._record.settings import Settings
from tickline._record.sources.running import Sources
from tickline._record.sources.torch.bridge import Bridge
from tickline._recorder import Capture


class Window(NamedTuple):
    capture: Capture
    since_ns: int  # on the monotonic clock


class Observation:
    """A process has one recording at a time.

    This starts one if no profile runs, and else shares it.
    """

    def __init__(self) -> None:
        self.windows: list[Window] = []
        self.details: dict[int, Any] = {}
        self.last_tensor_id = 1
        self.pid = os.getpid()
        self._since_ns = 0
        self._own: Session | None = None

    @property
    def is_running(self) -> bool:
        return Session.observer is self

    def start(self) -> None:
        if Session.observer is not None:
            raise StateError("another ExecutionTraceObserver is running; stop it first")
        _set_graph(True)
        self._since_ns = time.monotonic_ns()
        try:
            self.resume([])
        except BaseException:
            _set_graph(False)
            raise
        Session.observer = self

    def stop(self) -> None:
        Session.observer = None
        if self._own:
            self.suspend()
        elif recording := _recorder.active():
            self._keep([recording.snapshot()])
        _set_graph(False)
        if Bridge.loaded:
            details, self.last_tensor_id = Bridge.loaded.take_graph()
            self.details |= details
        elif sys.modules.get("torch"):
            warn("without tickline's bridge to torch, an execution trace has no tensors")

    def suspend(self) -> None:
        if own := self._own:
            self._own = None
            self._keep(own.stop())

    def resume(self, captures: list[Capture]) -> None:
        self._keep(captures)
        if _recorder.active() is None:
            self._own = Session(Sources(Settings(children=False)), "", {})

    def _keep(self, captures: Sequence[Capture | None]) -> None:
        """Keep the first capture, which is this process's own."""
        self.windows += [Window(capture, self._since_ns) for capture in captures[:1] if capture]


def _set_graph(wanted: bool) -> None:
    _recorder.give_record_ids(wanted)
    Bridge.wants_graph = wanted
    if Bridge.loaded:
        Bridge.loaded.refresh()
