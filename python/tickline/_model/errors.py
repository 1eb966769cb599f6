"""What tickline raises and warns. Every message names the cause and the remedy."""


class TicklineError(Exception):
    """The base of every error that tickline raises."""

    __module__ = "tickline"


class TicklineWarning(UserWarning):
    """tickline cannot do something that was asked of it in this environment."""

    __module__ = "tickline"


# Each error below is also the built-in type that torch.profiler raises in the same place, so an
# existing `except` clause keeps working.


class ArgumentError(TicklineError, ValueError):
    """An argument has a value that cannot be used."""


class StateError(TicklineError, RuntimeError):
    """A profile was asked for something that its state does not allow."""


class SortKeyError(ArgumentError, AttributeError):
    """A table has no such column."""


class NoSuchMemberError(TicklineError, AttributeError):
    """torch's profiler has this attribute, and tickline has nothing like it."""


class ScheduleError(ArgumentError, AssertionError):
    """A schedule's counts make no sense."""


class WriteError(TicklineError, OSError):
    """An output could not be written."""


class ReadError(TicklineError):
    """An input is not a trace that can be read."""


class NotATraceError(ReadError):
    """An input is valid JSON, but is not a trace."""


class ClusterError(TicklineError):
    """A Dask scheduler could not be reached, or its cluster cannot do the work."""


class MissingExtraError(TicklineError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the {extra} extra: pip install '.[{extra}]' in tickline's checkout"
        )
