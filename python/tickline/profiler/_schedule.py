"""Which steps to record, and what to do with each cycle of them."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from tickline._model.enums import ProfilerAction
from tickline._model.errors import ArgumentError, ScheduleError, WriteError
from tickline._model.paths import StrPath

_SCHEDULED_ACTIONS = tuple(ProfilerAction)[: ProfilerAction.DEVICE_STOPPED.value]


def schedule(
    *,
    wait: int,
    warmup: int,
    active: int,
    repeat: int = 0,
    skip_first: int = 0,
    skip_first_wait: int = 0,
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, cycle through `wait`, `warmup` and `active` steps.

    Only the active steps are recorded. `repeat=0` cycles without end, and a nonzero
    `skip_first_wait` leaves out the first cycle's wait.
    """
    counts = {"wait": wait, "warmup": warmup, "repeat": repeat, "skip_first": skip_first}
    for name, count in counts.items():
        if count < 0:
            raise ScheduleError(f"a schedule's {name} must be 0 or more, not {count}")
    if active < 1:
        raise ScheduleError(f"a schedule's active must be 1 or more, not {active}")
    if warmup == 0:
        message = "with warmup=0, one-time costs of the first steps may skew the profile"
        warnings.warn(message, UserWarning, stacklevel=2)
    # Unlike a closure, a partial can be pickled.
    return partial(_action_at, wait, warmup, active, repeat, skip_first, skip_first_wait)


def _action_at(
    wait: int,
    warmup: int,
    active: int,
    repeat: int,
    skip_first: int,
    skip_first_wait: int,
    step: int,
) -> ProfilerAction:
    if step < 0:
        raise ScheduleError(f"a step must be 0 or more, not {step}")
    period = wait + warmup + active
    cycle, position = divmod(step - skip_first + (wait if skip_first_wait else 0), period)
    if step < skip_first or 0 < repeat <= cycle or position < wait:
        return ProfilerAction.NONE
    if position < wait + warmup:
        return ProfilerAction.WARMUP
    return ProfilerAction.RECORD if position < period - 1 else ProfilerAction.RECORD_AND_SAVE


def action_of(given: object) -> ProfilerAction:
    """Our ProfilerAction for what a schedule returned, which may be torch's."""
    if given in _SCHEDULED_ACTIONS:
        return _SCHEDULED_ACTIONS[_SCHEDULED_ACTIONS.index(given)]
    names = ", ".join(action.name for action in _SCHEDULED_ACTIONS)
    raise ArgumentError(f"a schedule must return a ProfilerAction ({names}), not {given!r}")


def tensorboard_trace_handler(
    dir_name: StrPath,
    worker_name: str | None = None,
    use_gzip: bool = False,
    use_python_export: bool = False,
) -> Callable[[Any], None]:
    """An `on_trace_ready` that saves each cycle as `<worker>.<time>.pt.trace.json[.gz]`.

    `use_python_export` picks between torch's two writers; tickline has one.
    """
    return partial(_save, dir_name, worker_name, use_gzip)


def _save(dir_name: StrPath, worker_name: str | None, use_gzip: bool, profile: Any) -> None:
    try:
        os.makedirs(dir_name, exist_ok=True)
    except OSError as error:
        message = f"cannot make {os.fspath(dir_name)!r}: {error.strerror}; choose another folder"
        raise WriteError(message) from error
    worker = worker_name or f"{os.uname().nodename}_{os.getpid()}"
    name = f"{worker}.{time.time_ns()}.pt.trace.json{'.gz' if use_gzip else ''}"
    profile.export_chrome_trace(os.path.join(dir_name, name))
