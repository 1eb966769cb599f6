"""Collects for an execution trace, whether or not a profile is recording too."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from tickline import _recorder
from tickline._capture.facts import warn
from tickline._capture.session import Session
from tickline._capture.settings import Settings
from tickline._capture.torch_bridge import Bridge
from tickline._model.errors import StateError
from tickline._recorder import Capture


class Window(NamedTuple):
    capture: Capture
    since_ns: int  # on the monotonic clock


class Observation:
    """There is one recording at a time, so this starts its own only while no profile has."""

    def __init__(self) -> None:
        self.windows: list[Window] = []
        self.details: dict[int, Any] = {}
        self.last_tensor_id = 1
        self.pid = os.getpid()
        self._since_ns = 0
        self._own: Session | None = None

    @property
    def is_running(self) -> bool:
        return Session.bystander is self

    def start(self) -> None:
        if Session.bystander is not None:
            raise StateError("another ExecutionTraceObserver is running; stop it first")
        _set_graph(True)
        self._since_ns = time.monotonic_ns()
        try:
            self.take_over([])
        except BaseException:
            _set_graph(False)
            raise
        Session.bystander = self

    def stop(self) -> None:
        Session.bystander = None
        if self._own:
            self.make_way()
        elif recording := _recorder.active():
            self._keep([recording.snapshot()])
        _set_graph(False)
        if Bridge.loaded:
            details, self.last_tensor_id = Bridge.loaded.take_graph()
            self.details |= details
        elif sys.modules.get("torch"):
            warn("without tickline's bridge to torch, an execution trace has no tensors")

    def make_way(self) -> None:
        if own := self._own:
            self._own = None
            self._keep(own.stop())

    def take_over(self, captures: list[Capture]) -> None:
        self._keep(captures)
        if _recorder.active() is None:
            self._own = Session(Settings(children=False), "", {})

    def _keep(self, captures: Sequence[Capture | None]) -> None:
        """The first is this process's own."""
        self.windows += [Window(capture, self._since_ns) for capture in captures[:1] if capture]


def _set_graph(wanted: bool) -> None:
    _recorder.give_record_ids(wanted)
    Bridge.wants_graph = wanted
    if Bridge.loaded:
        Bridge.loaded.refresh()
