"""Queues and copies, as a program marks them."""

import itertools
import operator
import os

from tickline import _recorder
from tickline._model.errors import ArgumentError
from tickline._model.kinds import Kind
from tickline._recorder import Span


class Ticket:
    """Ties a task to its `enqueue`. It can be pickled and sent to another process."""

    __slots__ = ("_number", "_queue")

    def __init__(self, queue: str, number: int) -> None:
        self._queue = queue
        self._number = number

    def __reduce__(self) -> tuple[object, ...]:
        return Ticket, (self._queue, self._number)

    def __repr__(self) -> str:
        return f"<tickline ticket for {self._queue!r}>"


def _restart_numbers() -> None:
    """Each process counts from a random 62-bit number, so that no two hand out the same ticket."""
    global _numbers
    _numbers = itertools.count(int.from_bytes(os.urandom(8)) >> 2)


_numbers: "itertools.count[int]"
_restart_numbers()
os.register_at_fork(after_in_child=_restart_numbers)


def enqueue(queue: str) -> Ticket:
    """Mark that a task has joined the named queue. Hand the ticket to whoever runs the task."""
    _require_text("enqueue() needs a str for a queue", queue)
    number = next(_numbers)
    _recorder.mark_enqueue(queue, number)
    return Ticket(queue, number)


def dequeue(ticket: Ticket, name: str | None = None) -> Span:
    """A span for running the ticket's task, on any thread or process. It is named as its queue
    unless given a name.
    """
    if not isinstance(ticket, Ticket):
        raise TypeError(f"dequeue() needs a ticket from enqueue(), not {type(ticket).__name__}")
    name = ticket._queue if name is None else name
    _require_text("dequeue() needs a str for a name", name)
    return _recorder.make_span(Kind.TASK, name, ticket._number, ticket._queue, b"")


def memcpy(direction: str, nbytes: int) -> Span:
    """A span for copying `nbytes` in a direction such as "HtoH", "HtoD" or "DtoH"."""
    _require_text("memcpy() needs a str for a direction", direction)
    if direction.split() != [direction]:
        raise ArgumentError(f"a copy's direction is one word, such as 'HtoD', not {direction!r}")
    if not 0 <= (size := operator.index(nbytes)) < 2**63:
        raise ArgumentError(f"nbytes must be a size, from 0 to 2**63 - 1, not {nbytes}")
    return _recorder.make_span(Kind.HOST_COPY, f"Memcpy {direction}", size, "", b"")


def _require_text(requirement: str, value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"{requirement}, not {type(value).__name__}")
