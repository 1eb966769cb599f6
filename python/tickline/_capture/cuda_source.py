"""When CUPTI records, and what the user is told when it cannot."""

from __future__ import annotations

import os
import threading
from contextlib import ExitStack, suppress

from tickline import _recorder
from tickline._capture.cuda_first_use import on_first_use
from tickline._capture.cuda_library import find_cupti
from tickline._capture.facts import publish_note, warn
from tickline._capture.imports import imported
from tickline._capture.patching import Arguments, patch
from tickline._capture.settings import Settings
from tickline._recorder import CudaUnavailable

_ASK = "ask for ProfilerActivity.CUDA to record it from the start"

_TORCH_TAKES_CUPTI = (
    "torch.autograd.profiler",
    "profile._prepare_trace",
    "CUPTI was not given up to torch.profiler",
)

_warned: set[str] = set()


def describe_cuda() -> str:
    """Tries what a profile would do."""
    try:
        version, path = _start()
    except CudaUnavailable as error:
        return f"not recorded: {error}"
    _recorder.stop_cuda()
    return f"recorded through CUPTI {version} at {path}"


def _start() -> tuple[int, str]:
    driver = _recorder.cuda_driver_version()
    if path := find_cupti(driver):
        return _recorder.start_cuda(os.fsencode(path)), path
    if not driver:
        raise CudaUnavailable("there is no NVIDIA driver")
    wheel = "nvidia-cuda-cupti" if driver >= 13000 else "nvidia-cuda-cupti-cu12"
    raise CudaUnavailable(f"libcupti was not found; pip install {wheel}, or set CUDA_HOME")


class WarmUp:
    """Has CUPTI pay its first costs in a schedule's warm-up steps, and not in a recorded one."""

    def __init__(self, settings: Settings) -> None:
        self._undo = ExitStack()
        if not _is_left_to_torch(settings):
            patch(self._undo, *_TORCH_TAKES_CUPTI, before=lambda _: _recorder.end_cuda_warm_up())
            with suppress(CudaUnavailable):  # the recording will say why
                if path := find_cupti(_recorder.cuda_driver_version()):
                    _recorder.warm_up_cuda(os.fsencode(path), settings.budget)

    def unpatch(self) -> None:
        """Before a recording starts, which patches the same method and takes CUPTI over."""
        self._undo.close()

    def end(self) -> None:
        """Gives CUPTI back, unless a recording has taken it over."""
        self.unpatch()
        _recorder.end_cuda_warm_up()


def _torch_has_cuda() -> bool:
    return bool(getattr(imported("torch.version"), "cuda", None))


def _is_left_to_torch(settings: Settings) -> bool:
    """Without the bridge torch's profiler records the operators, and it takes CUPTI for that."""
    bridge = imported("tickline._capture.torch_bridge")
    return settings.operators and _torch_has_cuda() and not (bridge and bridge.Bridge.loaded)


class _State:
    """A process's share. A fork starts afresh, and so leaves its parent's CUPTI alone."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.has_tried = self.is_attached = self.has_made_way = False


class CudaSource:
    """Starts now if the user `asked` for CUDA, and otherwise once the program uses it."""

    def __init__(self, asked: bool, undo: ExitStack) -> None:
        self._run = _active_run()
        self._states: dict[int, _State] = {}
        self._enabled = True
        undo.callback(self._stop)
        if _fallback_records_cuda():
            self._state.has_tried = True
            return
        patch(undo, *_TORCH_TAKES_CUPTI, before=self._make_way)
        if asked or _recorder.cuda_is_initialised():
            self._attach(asked=asked)
        else:
            on_first_use(self._attach_midway, undo)

    def toggle(self, enable: bool, activity: str) -> None:
        if activity != "CUDA":
            return
        with self._state.lock:
            self._enabled = enable
            try:
                _recorder.enable_cuda(enable)
            except CudaUnavailable as error:
                publish_note("cuda_missing", f"CUDA is not recorded after it was paused: {error}")

    @property
    def _state(self) -> _State:
        return self._states.setdefault(os.getpid(), _State())

    def _attach(self, *, asked: bool = False) -> bool:
        with (state := self._state).lock:
            if state.has_tried:
                return False
            state.has_tried = True
            try:
                _start()
            except CudaUnavailable as error:
                _explain(f"CUDA is not recorded: {error}", asked)
                return False
            state.is_attached = True
            if not self._enabled:
                _recorder.enable_cuda(False)
            _note_unflushed(1)
            return True

    def _attach_midway(self) -> None:
        _recorder.mute_calls(True)
        try:
            if self._attach() and _recorder.cuda_has_context():
                publish_note(
                    "cuda_started_late", f"the program's first CUDA work may be missing; {_ASK}"
                )
        finally:
            _recorder.mute_calls(False)

    def _detach(self) -> bool:
        """Returns whether it was attached. It will not attach again."""
        with (state := self._state).lock:
            was_attached, state.is_attached, state.has_tried = state.is_attached, False, True
            if was_attached:
                _recorder.stop_cuda()
                if self._is_current():
                    _note_unflushed(-1)
            return was_attached

    def _is_current(self) -> bool:
        """Not so in a child whose ancestor has stopped, and perhaps started again."""
        return _active_run() == self._run

    def _stop(self) -> None:
        state = self._state
        if self._is_current() and _recorder.cuda_has_context():
            if state.has_made_way:
                publish_note(
                    "cuda_missing", "CUDA is not recorded from when torch.profiler took CUPTI"
                )
            elif not state.has_tried:
                publish_note(
                    "cuda_missing", f"CUDA is not recorded: its first use went unseen; {_ASK}"
                )
        self._detach()

    def _make_way(self, arguments: Arguments) -> None:
        """In a build for CUDA, torch's profiler takes CUPTI even to record the CPU alone."""
        if _torch_has_cuda():
            state = self._state
            would_record = not state.has_tried
            state.has_made_way |= self._detach() or would_record
            if _fallback_records_cuda():
                state.has_made_way = False


def _fallback_records_cuda() -> bool:
    fallback = imported("tickline._capture.torch_fallback")
    profiler = fallback and fallback.TorchProfiler.running
    return bool(profiler and profiler.device == "cuda")


def _active_run() -> int | None:
    recording = _recorder.active()
    return recording.run if recording else None


def _note_unflushed(count: int) -> None:
    """Said at the start and taken back at stop, so that a process which never stops has said it."""
    message = f"process {os.getpid()} was still recording CUDA, so its latest work may be missing"
    publish_note("cuda_unflushed", message, count)


def _explain(message: str, asked: bool) -> None:
    publish_note("cuda_missing", message)
    if asked and message not in _warned:
        _warned.add(message)
        warn(message)
