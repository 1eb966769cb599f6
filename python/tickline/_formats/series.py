"""A value over time that a writer draws beside a trace's own events."""

from typing import NamedTuple

from tickline._model.columns import Int64s
from tickline._model.tracks import Process


class Series(NamedTuple):
    name: str
    process: Process
    times: Int64s
    values: Int64s
