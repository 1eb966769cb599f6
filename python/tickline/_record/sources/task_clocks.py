"""Gives each task and greenlet a CPU clock of its own, which stands still while others run."""

from _thread import get_native_id
from typing import Any

from tickline import _recorder
from tickline._record.guard import Guard
from tickline._record.import_hooks import imported
from tickline._record.introspection import is_a, stored
from tickline._record.patching import Arguments, patch
from tickline._record.sources.base import Source

_LOSS = "a task's time on the CPU may include that of other tasks"
_GUARD = Guard(_LOSS)

_traced_threads: set[int] = set()


class TaskClocks(Source):
    def start(self) -> None:
        undo = self.undo
        patch(undo, "asyncio.events", "Handle._run", _LOSS, before=_begin_step, after=_end_step)
        _recorder.on_new_task.append(_watch_switches)
        undo.callback(_stop)


def _begin_step(arguments: Arguments) -> None:
    task = stored(stored(arguments[0], "_callback"), "__self__")
    tasks = imported("asyncio.tasks")
    is_task = is_a(task, tasks._PyTask) or is_a(task, tasks.Task)
    _recorder.switch_task_clock(task if is_task else None)


def _end_step(arguments: object) -> None:
    _recorder.switch_task_clock(None)


def _watch_switches(library: str) -> None:
    """Hook trio or greenlet.

    Their hooks are per thread, so this runs when a thread shows a new task.
    """
    with _GUARD:
        if library == "trio":
            imported("trio").lowlevel.add_instrument(_TRIO_INSTRUMENT)
        elif library == "greenlet":
            greenlet = imported("greenlet")
            _traced_threads.add(get_native_id())
            if type(earlier := greenlet.gettrace()) is not _GreenletTracer:
                greenlet.settrace(_GreenletTracer(earlier))


def _stop() -> None:
    """On other threads, and in trio, each hook removes itself at the next switch."""
    _recorder.on_new_task.clear()
    # Only touch threads on which we set a tracer, since even asking would create a main greenlet.
    if get_native_id() in _traced_threads:
        greenlet = imported("greenlet")
        if type(tracer := greenlet.gettrace()) is _GreenletTracer:
            greenlet.settrace(tracer.earlier)
    _traced_threads.clear()


class _GreenletTracer:
    def __init__(self, earlier: Any) -> None:
        self.earlier = earlier

    def __call__(self, event: str, greenlets: tuple[Any, Any]) -> None:
        with _GUARD:
            if _recorder.on_new_task:
                _recorder.switch_task_clock(greenlets[1])
            elif (greenlet := imported("greenlet")).gettrace() is self:
                greenlet.settrace(self.earlier)
        if self.earlier is not None:
            self.earlier(event, greenlets)


class _TrioInstrument:
    def before_task_step(self, task: object) -> None:
        _recorder.switch_task_clock(task)

    def after_task_step(self, task: object) -> None:
        _recorder.switch_task_clock(None)
        if not _recorder.on_new_task:
            with _GUARD:
                imported("trio").lowlevel.remove_instrument(self)


_TRIO_INSTRUMENT = _TrioInstrument()
