"""A tracing profiler for Python and PyTorch."""

from importlib import import_module as _import_module

from tickline._model.errors import TicklineError, TicklineWarning
from tickline._model.kinds import CPU_DEVICE

# Not imported from `typing`, which would take longer to load than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tickline._analysis.copy_totals import copies
    from tickline._analysis.queues import idle_time, queue_depth
    from tickline._analysis.summary import summarize
    from tickline._export import export
    from tickline._model.trace import Trace
del TYPE_CHECKING

# Loaded on first use, so that marking spans costs neither NumPy's import nor torch's.
_LAZY = {
    "Trace": "_model.trace",
    "copies": "_analysis.copy_totals",
    "export": "_export",
    "get_optimizable_events": "_analysis.optimizable",
    "idle_time": "_analysis.queues",
    "load": "_load",
    "queue_depth": "_analysis.queues",
    "steps": "_analysis.step_split",
    "summarize": "_analysis.summary",
}

__all__ = [
    "CPU_DEVICE",
    "TicklineError",
    "TicklineWarning",
    "Trace",
    "copies",
    "export",
    "idle_time",
    "queue_depth",
    "summarize",
]


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'tickline' has no attribute {name!r}")
    value = globals()[name] = getattr(_import_module(f"tickline.{_LAZY[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
