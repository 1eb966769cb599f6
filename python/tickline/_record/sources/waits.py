"""Marks what each thread waits for, so that a replay can tell waiting from working."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from functools import partial
from typing import Any

from tickline._model import waits
from tickline._record.import_hooks import imported
from tickline._record.patching import Arguments, patch
from tickline._record.sources.base import Source
from tickline._record.sources.calls import hook_was_removed
from tickline._recorder import attributes_of, mark_wait

_LOSS = "some waits between threads are missing"


class Waits(Source):
    def start(self) -> None:
        # gevent and eventlet replace or remove many of these functions.
        wrap = partial(patch, self.undo, loss=_LOSS, optional=True)
        wrap("threading", "Condition.wait", before=_begin, returned=_end_unless_timed_out)
        wrap("threading", "Thread.join", before=_begin, returned=_joined_thread)
        if sys.version_info < (3, 12):
            wrap("threading", "Thread._delete", before=_finish)
        wrap("threading", "Event.set", before=_set_event)
        wrap("threading", "Event.wait", returned=_passed_event)
        wrap("queue", "Queue.put", before=_put)
        wrap("queue", "Queue.get", returned=_got)
        for selector in ("EpollSelector", "PollSelector"):
            wrap("selectors", f"{selector}.select", before=_begin_select, returned=_end_select)
        wrap("asyncio.base_events", "BaseEventLoop.call_later", before=_set_timer)
        wrap("asyncio.futures", "_set_result_unless_cancelled", before=_timer_fired)
        wrap("asyncio.queues", "Queue.put_nowait", returned=_put)
        wrap("asyncio.queues", "Queue.get_nowait", returned=_got)
        wrap("subprocess", "Popen.wait", before=_begin, returned=_joined_subprocess)
        wrap("multiprocessing.process", "BaseProcess.join", before=_begin, returned=_joined_process)
        wrap("multiprocessing.queues", "Queue.put", before=_send)
        wrap("multiprocessing.queues", "Queue.get", before=_begin, returned=_received)
        wrap("multiprocessing.queues", "SimpleQueue.get", before=_begin, returned=_end)


def _begin(_: Arguments) -> None:
    mark_wait(waits.BEGINS, 0, 0.0)


def _end(*_: object) -> None:
    mark_wait(waits.ENDS, 0, 0.0)


def _end_unless_timed_out(_: Arguments, was_notified: object) -> None:
    if was_notified is True:
        _end()


def _may_block(arguments: Arguments) -> bool:
    """A busy event loop polls with a timeout of 0 in every round."""
    return len(arguments) < 2 or type(arguments[1]) is not int or arguments[1] > 0


def _begin_select(arguments: Arguments) -> None:
    if _may_block(arguments):
        _begin(arguments)


def _end_select(arguments: Arguments, _: object) -> None:
    if _may_block(arguments):
        _end()


def _joined(thread_or_process_id: object) -> None:
    _end()
    if type(thread_or_process_id) is int:
        mark_wait(waits.HAS_JOINED, 0, float(thread_or_process_id))


def _joined_thread(arguments: Arguments, _: object) -> None:
    _joined(attributes_of(arguments[0]).get("_native_id"))


def _finish(_: Arguments) -> None:
    if hook_was_removed():
        mark_wait(waits.FINISHES, 0, 0.0)


def _joined_subprocess(arguments: Arguments, _: object) -> None:
    _joined(attributes_of(arguments[0]).get("pid"))


def _joined_process(arguments: Arguments, _: object) -> None:
    _joined(attributes_of(attributes_of(arguments[0]).get("_popen")).get("pid"))


def _set_event(arguments: Arguments) -> None:
    # Every thread sets an event as it starts. That alone should not give it a track.
    if get_ident() in imported("threading")._active:
        mark_wait(waits.SIGNALS, id(arguments[0]), 0.0)


def _passed_event(arguments: Arguments, is_set: object) -> None:
    if is_set is True:
        mark_wait(waits.WAS_SIGNALLED, id(arguments[0]), 0.0)


def _item_key(queue: object, item: object) -> int:
    """An item is alive for as long as it is in its queue, so its address tells it apart."""
    return hash((id(queue), id(item))) & (2**62 - 1)


def _put(arguments: Arguments, *_: object) -> None:
    if len(arguments) > 1:
        mark_wait(waits.PUTS, _item_key(*arguments[:2]), 0.0)


def _got(arguments: Arguments, item: object) -> None:
    mark_wait(waits.HAS_GOT, _item_key(arguments[0], item), 0.0)


def _set_timer(arguments: Arguments) -> None:
    """asyncio.sleep calls `call_later(delay, _set_result_unless_cancelled, future, result)`."""
    futures = imported("asyncio.futures")
    if len(arguments) > 3 and arguments[2] is futures._set_result_unless_cancelled:
        delay = arguments[1]
        if type(delay) in (int, float) and 0 < delay < 1e9:
            mark_wait(waits.SLEEPS, id(arguments[3]), float(delay))


def _timer_fired(arguments: Arguments) -> None:
    mark_wait(waits.HAS_SLEPT, id(arguments[0]), 0.0)


def _mark_pipe(role: str, queue: Any) -> None:
    """The number of a queue's pipe is the same in every process that has the queue."""
    for end in ("_writer", "_reader"):
        descriptor = attributes_of(attributes_of(queue).get(end)).get("_handle")
        if type(descriptor) is int:
            try:
                return mark_wait(role, os.fstat(descriptor).st_ino, 0.0)
            except OSError:
                return  # another thread has just closed it


def _send(arguments: Arguments) -> None:
    _mark_pipe(waits.SENDS, arguments[0])


def _received(arguments: Arguments, _: object) -> None:
    _end()
    _mark_pipe(waits.HAS_RECEIVED, arguments[0])
