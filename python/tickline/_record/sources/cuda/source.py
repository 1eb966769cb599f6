"""When CUPTI records, and what the user is told when it cannot."""

from __future__ import annotations

import os
import threading
from contextlib import suppress

from tickline import _recorder
from tickline._model.note_catalog import message_for
from tickline._record.facts import publish_note, warn
from tickline._record.import_hooks import imported
from tickline._record.patching import Arguments, patch
from tickline._record.settings import Settings
from tickline._record.sources.base import Source, Trial
from tickline._record.sources.cuda.first_use import on_first_use
from tickline._record.sources.cuda.library import find_cupti
from tickline._recorder import CudaUnavailable

_TORCH_TAKES_CUPTI = (
    "torch.autograd.profiler",
    "profile._prepare_trace",
    "CUPTI was not given up to torch.profiler",
)

_warned: set[str] = set()


def _start() -> tuple[int, str]:
    driver = _recorder.cuda_driver_version()
    if path := find_cupti(driver):
        return _recorder.start_cuda(os.fsencode(path)), path
    if not driver:
        raise CudaUnavailable("there is no NVIDIA driver")
    wheel = "nvidia-cuda-cupti" if driver >= 13000 else "nvidia-cuda-cupti-cu12"
    raise CudaUnavailable(f"libcupti was not found; pip install {wheel}, or set CUDA_HOME")


def _torch_has_cuda() -> bool:
    return bool(getattr(imported("torch.version"), "cuda", None))


def _is_left_to_torch(settings: Settings) -> bool:
    """Without the bridge torch's profiler records the operators, and it takes CUPTI for that."""
    bridge = imported("tickline._record.sources.torch.bridge")
    return settings.operators and _torch_has_cuda() and not (bridge and bridge.Bridge.loaded)


class _State:
    """The source's state in one process. A forked child gets its own, and leaves its parent's."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.has_tried = self.is_attached = self.was_taken_by_torch = False


class Cuda(Source):
    """Attaches to CUPTI at once if the user asked for CUDA, or else when the program uses it."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._run: int | None = None
        self._states: dict[int, _State] = {}  # by pid
        self._enabled = True
        self._is_warm = False

    @classmethod
    def describe(cls, trial: Trial) -> str:
        try:
            version, path = _start()
        except CudaUnavailable as error:
            return f"not recorded: {error}"
        _recorder.stop_cuda()
        return f"recorded through CUPTI {version} at {path}"

    def warm_up(self) -> None:
        if self._is_warm or not self._is_due or _is_left_to_torch(self.settings):
            return
        self._is_warm = True
        patch(self.undo, *_TORCH_TAKES_CUPTI, before=lambda _: _recorder.end_cuda_warm_up())
        with suppress(CudaUnavailable):  # `start` fails in the same way, and says why
            if path := find_cupti(_recorder.cuda_driver_version()):
                _recorder.warm_up_cuda(os.fsencode(path), self.settings.budget)

    def start(self) -> None:
        self.undo.close()  # the warm-up has patched the same method
        self._run = _active_run()
        self.undo.callback(self._finish)
        try:
            if _fallback_records_cuda():
                self._state.has_tried = True
                return
            patch(self.undo, *_TORCH_TAKES_CUPTI, before=self._give_cupti_to_torch)
            if self._is_due:
                self._attach(asked=self.settings.cuda == "yes")
            else:
                on_first_use(self._attach_midway, self.undo)
        finally:
            self._end_warm_up()

    def set_paused(self, activity: str, paused: bool) -> None:
        if activity != "CUDA":
            return
        with self._state.lock:
            self._enabled = not paused
            try:
                _recorder.enable_cuda(self._enabled)
            except CudaUnavailable as error:
                publish_note("cuda_missing", cause=f"it failed to resume after a pause ({error})")

    def flush(self) -> None:
        _recorder.flush_cuda()

    def stop(self) -> None:
        try:
            super().stop()
        finally:
            self._end_warm_up()

    def _end_warm_up(self) -> None:
        """Release CUPTI, unless the recording has taken it over."""
        if self._is_warm:
            self._is_warm = False
            _recorder.end_cuda_warm_up()

    @property
    def _is_due(self) -> bool:
        return self.settings.cuda == "yes" or _recorder.cuda_is_initialised()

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
                _explain(str(error), asked)
                return False
            state.is_attached = True
            if not self._enabled:
                _recorder.enable_cuda(False)
            _note_unflushed(1)
            return True

    def _attach_midway(self) -> None:
        _recorder.hide_calls(True)
        try:
            if self._attach() and _recorder.cuda_has_context():
                publish_note("cuda_started_late")
        finally:
            _recorder.hide_calls(False)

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
        """False in a child process whose parent has stopped this recording."""
        return _active_run() == self._run

    def _finish(self) -> None:
        state = self._state
        if self._is_current() and _recorder.cuda_has_context():
            if state.was_taken_by_torch:
                cause = "torch.profiler took CUPTI, so the work after that is missing"
                publish_note("cuda_missing", cause=cause)
            elif not state.has_tried:
                cause = "its first use went unseen; ask for ProfilerActivity.CUDA to record it"
                publish_note("cuda_missing", cause=cause)
        self._detach()

    def _give_cupti_to_torch(self, arguments: Arguments) -> None:
        """In a build for CUDA, torch's profiler takes CUPTI even to record the CPU alone."""
        if _torch_has_cuda():
            state = self._state
            would_record = not state.has_tried
            state.was_taken_by_torch |= self._detach() or would_record
            if _fallback_records_cuda():
                state.was_taken_by_torch = False


def _fallback_records_cuda() -> bool:
    fallback = imported("tickline._record.sources.torch.fallback")
    profiler = fallback and fallback.TorchProfiler.running
    return bool(profiler and profiler.device == "cuda")


def _active_run() -> int | None:
    recording = _recorder.active()
    return recording.run if recording else None


def _note_unflushed(count: int) -> None:
    """The note is stored at the start and taken back at the stop, so a crash leaves it in place."""
    publish_note("cuda_unflushed", count, pid=os.getpid())


def _explain(cause: str, asked: bool) -> None:
    publish_note("cuda_missing", cause=cause)
    if asked and cause not in _warned:
        _warned.add(cause)
        warn(message_for("cuda_missing", cause=cause))
