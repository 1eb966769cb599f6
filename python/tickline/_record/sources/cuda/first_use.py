"""Notices when the program begins to use CUDA, without initialising CUDA itself."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from tickline import _recorder
from tickline._record.import_hooks import when_imported

# Once the program imports one of these, a thread starts to poll the driver. torch needs none, since
# it can call us back.
_LIBRARIES = (
    *("cupy", "numba.cuda", "triton", "jax", "tensorflow", "warp"),
    *("pycuda.driver", "cuda.bindings", "onnxruntime", "tensorrt"),
)

_awaiting_torch: list[Callable[[], None]] = []
_has_asked_torch = False


def on_first_use(callback: Callable[[], None], undo: ExitStack) -> None:
    """Call back, on any thread and perhaps more than once, when CUDA has been initialised."""
    watcher = _Watcher(callback)
    undo.callback(watcher.stop)
    _awaiting_torch.append(callback)
    undo.callback(_awaiting_torch.remove, callback)
    undo.callback(when_imported("torch", _ask_torch))
    for library in _LIBRARIES:
        undo.callback(when_imported(library, lambda module: watcher.start()))
    if _recorder.cuda_driver_is_loaded():
        watcher.start()


def _ask_torch(torch: Any) -> None:
    """Ask torch to call back when it initialises CUDA.

    This cannot be undone, so it is done once.
    """
    global _has_asked_torch
    if not _has_asked_torch and torch.version.cuda:
        _has_asked_torch = True
        torch.cuda._lazy_call(_on_torch_ready)


def _on_torch_ready() -> None:
    for callback in list(_awaiting_torch):
        callback()


class _Watcher:
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback
        self._watch = _recorder.CudaWatch()
        # By pid, since threads do not survive a fork.
        self._threads: dict[int, threading.Thread] = {}

    def start(self) -> None:
        thread = threading.Thread(target=self._run, name="tickline CUDA watch", daemon=True)
        if self._threads.setdefault(os.getpid(), thread) is thread:
            try:
                thread.start()
            except RuntimeError:  # out of threads, which must not fail the program's import
                del self._threads[os.getpid()]

    def stop(self) -> None:
        self._watch.cancel()
        if (thread := self._threads.get(os.getpid())) and thread.is_alive():
            thread.join()

    def _run(self) -> None:
        if self._watch.wait():
            self._callback()
