"""The observer that writes PyTorch's execution-trace schema."""

from __future__ import annotations

import atexit
import os
import time
from typing import TYPE_CHECKING, Any, Self

from tickline._model.paths import StrPath
from tickline._record.facts import warn

if TYPE_CHECKING:
    from tickline._model.trace import Timeline
    from tickline._record.execution_graph import Observation, Window


class ExecutionTraceObserver:
    """Records the tree of operators and spans, with their inputs and outputs.

    Call `register_callback(path)`, then `start()` and `stop()` as often as wanted, and last
    `unregister_callback()`, which writes the file. Or hand it to `profile`, which does the rest.
    """

    __module__ = "tickline.profiler"

    def __init__(self) -> None:
        self.output_file_path = ""
        self._observation: Observation | None = None
        self._head: dict[str, Any] = {}
        self._is_copied = False

    def __getstate__(self) -> dict[str, Any]:
        self._is_copied = True
        return vars(self) | {"_observation": self.is_registered}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy is registered for the same file, and has recorded nothing yet."""
        vars(self).update(state, _observation=None)
        if state["_observation"]:
            self._observe()

    @property
    def is_registered(self) -> bool:
        return self._observation is not None

    def is_running(self) -> bool:
        return self._observation is not None and self._observation.is_running

    def get_output_file_path(self) -> str | None:
        return self.output_file_path or None

    def set_extra_resource_collection(self, val: bool) -> Self:
        if val:
            warn("tickline does not save the source of compiled kernels beside an execution trace")
        return self

    def get_resources_dir(self, can_create: bool = False) -> None:
        """There is none, since tickline saves no compiled kernels."""

    @staticmethod
    def get_resources_dir_for_et_path(trace_path: StrPath, create_dir: bool = False) -> str | None:
        """Where torch keeps the compiled kernels of this trace, if that folder exists."""
        folder = f"{os.path.splitext(trace_path)[0]}_resources"
        if create_dir:
            try:
                os.makedirs(folder, exist_ok=True)
            except OSError as error:
                warn(f"cannot make {folder!r}: {error.strerror}")
        return folder if os.path.isdir(folder) else None

    @staticmethod
    def build_execution_trace_obs_from_env() -> ExecutionTraceObserver | None:
        """An observer that writes a temporary file, if ENABLE_PYTORCH_EXECUTION_TRACE is 1."""
        if os.environ.get("ENABLE_PYTORCH_EXECUTION_TRACE") != "1":
            return None
        import tempfile

        with tempfile.NamedTemporaryFile(suffix=".et.json", delete=False) as file:
            observer = ExecutionTraceObserver().register_callback(file.name)
        wants_extras = os.environ.get("ENABLE_PYTORCH_EXECUTION_TRACE_EXTRAS") == "1"
        return observer.set_extra_resource_collection(wants_extras)

    def register_callback(self, output_file_path: StrPath) -> Self:
        """Name the file. A `.gz` suffix compresses it."""
        from tickline._io.output import check_writable

        if not self.is_registered:
            check_writable(output_file_path)
            self.output_file_path = os.fspath(output_file_path)
            self._path = os.path.abspath(output_file_path)
            self._observe()
        return self

    def _observe(self) -> None:
        from tickline._record.execution_graph import Observation

        self._head = {
            "pid": os.getpid(),
            "time": time.strftime("%Y-%m-%d %H:%M:%S"),
            "start_ts": time.monotonic_ns() // 1_000_000,
        }
        self._observation = Observation()
        atexit.register(self.unregister_callback)

    def start(self) -> None:
        if self._observation is None:
            warn("this observer records nothing until register_callback(path) has been called")
        elif not self._observation.is_running:
            self._observation.start()

    def stop(self) -> None:
        if self._observation and self._observation.is_running:
            self._observation.stop()

    def unregister_callback(self) -> None:
        """Stop, and write the file."""
        observation = self._observation
        if observation is None or observation.pid != os.getpid():
            return
        self.stop()
        # Copies share the file, so one that was never used must not empty it.
        if observation.windows or not self._is_copied:
            self._write(observation)
        self._observation = None
        atexit.unregister(self.unregister_callback)

    cleanup = unregister_callback

    def _write(self, observation: Observation) -> None:
        from tickline._io.execution_trace import write_execution_trace
        from tickline._io.output import write_whole

        head = {**self._head, "finish_ts": time.monotonic_ns() // 1_000_000}
        timelines = list(map(_timeline_of, observation.windows))
        with write_whole(self._path) as file:
            write_execution_trace(
                file, head, timelines, observation.details, observation.last_tensor_id
            )


def _timeline_of(window: Window) -> Timeline:
    import numpy as np

    from tickline._io.capture.decoding import decode

    timeline = decode([window.capture])
    spans = timeline.spans
    inside = spans.start >= window.since_ns - window.capture.start_ns
    # An execution trace has no end times, so a clipped span loses nothing.
    notes = [note for note in timeline.notes if note.code != "clipped_spans"]
    return timeline.replace(spans=spans.take(np.flatnonzero(inside)), notes=notes)
