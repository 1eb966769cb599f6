"""Keeps tickline's own failures away from the program that it profiles."""


class Guard:
    """A `with` block whose exception becomes a note. `loss` says what the trace then lacks."""

    def __init__(self, loss: str) -> None:
        self._loss = loss
        self.failed = False

    def __enter__(self) -> "Guard":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False  # Ctrl-C and sys.exit() are the program's
        self.failed = True
        # One of our warnings, raised by the program's filters, has a note of its own already.
        if not isinstance(error, Warning):
            try:
                from tickline._capture.facts import note_once

                note_once("hook_failed", f"{self._loss}: {describe(error)}")
            except Exception:
                pass  # out of memory or of stack, or Python is shutting down
        return True


def describe(error: BaseException) -> str:
    """One line, without running the `__str__` of a class that the program may have defined."""
    words = [word for word in BaseException.args.__get__(error) if type(word) is str]  # type: ignore[attr-defined]
    name = type.__getattribute__(type(error), "__name__")
    return f"{name}: {words[0].strip().splitlines()[0]}" if words and words[0].strip() else name
