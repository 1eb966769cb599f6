"""Work on a second thread, for kernels that run outside the GIL."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Result = TypeVar("_Result")


def in_background(work: Callable[[], _Result]) -> Future[_Result]:
    """Run `work` on a new thread. An executor would refuse it inside an `atexit` handler."""
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(target=run, name="tickline analysis").start()
    except RuntimeError:  # no thread can be started
        run()
    return future
