"""The compiled bridge, from Python's side."""

from __future__ import annotations

import ctypes
import json
from enum import IntFlag
from typing import Any

from tickline import _recorder
from tickline._record.settings import Settings
from tickline._record.sources.torch.bridge_build import BridgeError, build


class Option(IntFlag):
    """As in csrc/torch/bridge_options.h."""

    ON = 1
    SHAPES = 2
    MEMORY = 4
    FLOPS = 8
    OVERLOADS = 16
    GRAPH = 32


class Bridge:
    loaded: Bridge | None = None
    wants_graph = False
    _failure: BridgeError | None = None

    @classmethod
    def get(cls, torch: Any, *, retry: bool = False) -> Bridge:
        """Load the bridge, compiling it if need be, or raise BridgeError.

        The time spent waiting for the compiler is taken out of the spans that are open.
        """
        if cls.loaded is None:
            if cls._failure and not retry:
                raise cls._failure
            began = _recorder.ticks()
            waited = True
            try:
                path, waited = build(torch, retry=retry)
                loaded = cls(str(path))
                cls.loaded = cls.loaded or loaded  # another thread may have been quicker
            except BridgeError as error:
                cls._failure = error
                raise
            finally:
                if waited:
                    _recorder.skip_since(began)
        return cls.loaded

    def __init__(self, path: str) -> None:
        self.path = path
        self.slot_is_lent = False
        self._options = Option(0)
        try:
            # PyDLL keeps the GIL during calls, so no thread can fork while the bridge holds its
            # lock.
            self._library = ctypes.PyDLL(path)
        except OSError as error:
            raise BridgeError(f"it does not load, so delete it: {error}") from error
        self._library.tickline_bridge_set.argtypes = ctypes.c_void_p, ctypes.c_uint
        self._library.tickline_bridge_take_graph.restype = ctypes.c_char_p

    @property
    def is_attached(self) -> bool:
        return bool(self._options)

    @property
    def reports_memory(self) -> bool:
        return Option.MEMORY in self._options

    def attach(self, settings: Settings) -> None:
        wanted = {
            Option.ON: True,
            Option.SHAPES: settings.record_shapes or settings.with_flops,
            Option.MEMORY: settings.profile_memory,
            Option.FLOPS: settings.with_flops,
            Option.OVERLOADS: settings.overload_names,
        }
        self._options = Option(sum(option for option in wanted if wanted[option]))
        self.refresh()

    def detach(self) -> None:
        self._options = Option(0)
        self.refresh()

    def refresh(self) -> None:
        graph = Option.GRAPH if self.is_attached and self.wants_graph else 0
        self._library.tickline_bridge_set(_recorder.bridge_api, self._options | graph)

    def start_budget(self, share: float, operator_ns: float) -> None:
        switcher = ctypes.cast(self._library.tickline_bridge_switch_operators, ctypes.c_void_p)
        _recorder.start_operator_budget(share, operator_ns, switcher.value or 0)

    def lend_slot(self, lent: bool) -> None:
        self.slot_is_lent = lent
        self._library.tickline_bridge_lend_slot(lent)

    def take_graph(self) -> tuple[dict[int, Any], int]:
        """The details of each operator by its id, and the last id given to a tensor."""
        *lines, last_id = self._library.tickline_bridge_take_graph().split(b"\n")
        return {details["rf_id"]: details for details in map(json.loads, lines)}, int(last_id)
