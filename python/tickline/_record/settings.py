"""The options that decide what a profile records."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, SupportsFloat

from tickline import _recorder
from tickline._model.errors import ArgumentError
from tickline._model.paths import StrPath
from tickline._record.memory_limit import memory_limit

_DEFAULT_BYTES_IN_MEMORY = 1 << 30
_DEFAULT_BYTES_OF_RING = 64 << 20  # with keep_slow
# Reading a recording back takes about three times its bytes again, and the program needs its own.
_MEMORY_SHARE = 1 / 8
UNLIMITED = 1 << 62
DEFAULT_SAMPLE_HZ, _MOST_SAMPLE_HZ = 200, 10_000
_SAMPLES_SHARE, _LEAST_SAMPLE_BYTES = 1 / 4, 32 << 10  # of a process's budget


class Settings(NamedTuple):
    calls: Literal["none", "own", "all"] = "none"
    executors: bool = False
    children: bool | Literal["all"] = True
    thread_time: bool = False
    max_bytes: int | None = None
    on_full: Literal["drop", "overwrite"] = "drop"
    capture_dir: StrPath | None = None
    operators: bool = True
    record_shapes: bool = False
    profile_memory: bool = False
    with_stack: bool = False
    with_flops: bool = False
    with_modules: bool = False
    overload_names: bool = False
    torch_devices: Sequence[str] = ()  # activities that only torch's own profiler can record
    cuda: Literal["no", "if used", "yes"] = "no"  # through CUPTI
    named_calls: Sequence[str] = ()  # patterns for functions to trace, whatever `calls` says
    imports: bool = False  # whether each import gets a span, while calls are traced
    max_overhead: float | None = None  # the share of the run that calls and operators may cost
    open_frames: bool = False  # whether the calls that each thread is already in get spans
    is_budget_shared: bool = False  # whether `max_bytes` is for all the processes together
    sample_hz: float = 0
    is_supervised: bool = False  # whether the parent is `tickline run`, which reaps the sampler
    servers: bool = False  # whether uvicorn's and gunicorn's requests are recorded unaided
    keep_slow_ns: int = 0
    kept_dir: str = ""  # into which the stretches around slow requests and steps are saved

    def keeping_slow(self, threshold_ns: int) -> Settings:
        """A flight recorder in memory, which saves only its slow stretches in `capture_dir`."""
        if self.capture_dir is None:
            raise ArgumentError("keep_slow needs a capture_dir to save into")
        return self._replace(
            keep_slow_ns=threshold_ns,
            kept_dir=os.path.abspath(os.fsdecode(self.capture_dir)),
            capture_dir=None,
            on_full="overwrite",
            max_bytes=_DEFAULT_BYTES_OF_RING if self.max_bytes is None else self.max_bytes,
            servers=True,
        )

    @property
    def budget(self) -> int:
        if self.max_bytes is not None:
            return min(self.max_bytes, UNLIMITED)
        if self.capture_dir is not None:
            return UNLIMITED
        return min(_share_of_memory(), _DEFAULT_BYTES_IN_MEMORY)

    @property
    def budget_of_samples(self) -> int:
        """The part of `budget` that is theirs."""
        return max(int(self.budget * _SAMPLES_SHARE), _LEAST_SAMPLE_BYTES) if self.sample_hz else 0

    @property
    def budget_of_all(self) -> int:
        """For all the processes together, since the one that profiles reads them all back."""
        if self.is_budget_shared:
            return self.budget
        is_default = self.max_bytes is None and self.capture_dir is None and self.on_full == "drop"
        return _share_of_memory() if is_default else UNLIMITED

    @property
    def asks_for_calls(self) -> bool:
        """Whether the user's own options have Python calls traced."""
        return self.calls != "none" or self.with_stack or self.with_modules

    def checked(self) -> Settings:
        _require_one_of("calls", self.calls, ("none", "own", "all"))
        _require_one_of("children", self.children, (True, False, "all"))
        _require_one_of("on_full", self.on_full, ("drop", "overwrite"))
        if self.on_full == "overwrite" and self.capture_dir is not None and self.max_bytes is None:
            raise ArgumentError(
                "on_full='overwrite' with a capture_dir needs a max_bytes to keep to"
            )
        _check_overhead(self.max_overhead)
        # The program may change directory before its children start.
        folder = None if self.capture_dir is None else os.path.abspath(self.capture_dir)
        max_bytes, sample_hz = _checked_budget(self.max_bytes), checked_sample_hz(self.sample_hz)
        return self._replace(max_bytes=max_bytes, capture_dir=folder, sample_hz=sample_hz)

    def for_children(self) -> str:
        # Most children, such as a DataLoader's workers, never touch CUDA.
        cuda: Literal["no", "if used"] = "no" if self.cuda == "no" else "if used"
        return json.dumps(self._replace(capture_dir=None, cuda=cuda)._asdict())

    @classmethod
    def from_parent(cls, text: str) -> Settings:
        return cls(**json.loads(text))


def checked_sample_hz(rate: object) -> float:
    # True would mean one sample a second, which nobody who writes that wants.
    is_number = isinstance(rate, SupportsFloat) and not isinstance(rate, bool)
    if not (is_number and ((hz := float(rate)) == 0 or 1 <= hz <= _MOST_SAMPLE_HZ)):  # type: ignore[arg-type]
        raise ArgumentError(
            f"sample_hz must be 0 for no samples, or from 1 to {_MOST_SAMPLE_HZ:,}, not {rate!r}"
        )
    return hz


def checked_threshold(text: object) -> int:
    """`keep_slow` in nanoseconds."""
    from tickline._text.units import parse_time

    if not isinstance(text, str):
        raise ArgumentError(f"keep_slow must be a time with a unit, such as '200ms', not {text!r}")
    if not 0 < (threshold := parse_time(text.strip())) < UNLIMITED:
        raise ArgumentError(f"keep_slow must be above 0 and under a century, not {text!r}")
    return threshold


def _share_of_memory() -> int:
    return max(int(memory_limit() * _MEMORY_SHARE), _recorder.SMALLEST_BUDGET)


def _require_one_of(keyword: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        listed = ", ".join(map(repr, choices[:-1]))
        raise ArgumentError(f"{keyword} must be {listed} or {choices[-1]!r}, not {value!r}")


def _check_overhead(share: object) -> None:
    if share is not None and not (isinstance(share, float) and 0 < share < 1):
        raise ArgumentError(
            f"max_overhead must be a share between 0 and 1, such as 0.02 for 2%, not {share!r}"
        )


def _checked_budget(max_bytes: Any) -> int | None:
    if max_bytes is None:
        return None
    try:
        whole = isinstance(max_bytes, float) and max_bytes.is_integer()
        budget = int(max_bytes) if whole else operator.index(max_bytes)
    except TypeError:
        raise ArgumentError(f"max_bytes must be a whole number, not {max_bytes!r}") from None
    if budget < _recorder.SMALLEST_BUDGET:
        raise ArgumentError(f"max_bytes must be at least {_recorder.SMALLEST_BUDGET}, not {budget}")
    return budget
