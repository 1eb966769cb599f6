"""Keeps tickline's own failures away from the program that it profiles."""

import _signal  # type: ignore[import-not-found]

from tickline._model.errors import TicklineWarning


class Guard:
    """A `with` block whose exception becomes a note. `loss` says what the trace then lacks.

    If the program's filters turn one of our warnings into an error, that is swallowed too, unless
    `warns` is set. Set it where the program has called us, and so can expect a warning.
    """

    def __init__(self, loss: str, *, warns: bool = False) -> None:
        self._loss = loss
        self._warns = warns

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: object) -> bool:
        if kind is None or error is None or not issubclass(kind, Exception):
            return False  # Ctrl-C and sys.exit() must reach the program
        if issubclass(kind, TicklineWarning):
            return not self._warns  # whoever warned has also stored a note
        if is_from_signal_handler(error):
            return False
        try:
            from tickline._record.facts import note_once

            note_once("hook_failed", loss=self._loss, error=describe(error))
        except Exception:
            pass  # out of memory or of stack, or Python is shutting down
        return True


def describe(error: BaseException) -> str:
    """One line, without running the `__str__` of a class that the program may have defined."""
    words = [word for word in BaseException.args.__get__(error) if type(word) is str]  # type: ignore[attr-defined]
    name = type.__getattribute__(type(error), "__name__")
    return f"{name}: {words[0].strip().splitlines()[0]}" if words and words[0].strip() else name


def is_from_signal_handler(error: BaseException) -> bool:
    """Whether a signal handler raised this inside our code. The program expects to catch that."""
    try:
        handlers = [_signal.getsignal(number) for number in range(1, _signal.NSIG)]
        codes = {id(_code_of(handler)) for handler in handlers}
        trace = error.__traceback__
        while trace and id(trace.tb_frame.f_code) not in codes:
            trace = trace.tb_next
    except Exception:
        return False
    return trace is not None


def _code_of(handler: object) -> object:
    from tickline._record.introspection import stored

    function = stored(handler, "func") or handler  # of a partial
    return stored(stored(function, "__func__") or function, "__code__")
