"""Shows our `record_function` scopes to a torch.profiler that the program runs itself.

A library may have switched to tickline while its callers still profile with torch. The extension
calls `begin` and `end` only while such a profile runs, and once beforehand to import this module.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

from tickline import _recorder
from tickline._record.import_hooks import imported, when_imported
from tickline._record.sources.torch import other_profiler

# torch's handle of each open scope. Dropping a handle ends its scope.
_handles: dict[object, Any] = {}
# The name and the key of each scope that this thread or task is in, outermost first.
_open: ContextVar[tuple[tuple[str, object], ...]] = ContextVar("tickline scopes", default=())


def begin(name: str, args: object) -> None:
    if not other_profiler.is_running:
        return _recorder.relay_scopes(False)
    key = object()
    given = (name, args) if isinstance(args, str) else (name,)
    texts = (text.encode(errors="backslashreplace").decode() for text in given)
    _handles[key] = imported("torch.autograd")._record_function_with_args_enter(*texts)
    _open.set((*(scope for scope in _open.get() if scope[1] in _handles), (name, key)))
    return None


def end(name: str) -> None:
    for opened, key in reversed(_open.get()):
        if opened == name and (handle := _handles.pop(key, None)) is not None:
            imported("torch.autograd")._record_function_with_args_exit(handle)
            return


def _follow(running: bool) -> None:
    _recorder.relay_scopes(other_profiler.is_running)
    if not running:
        _handles.clear()


when_imported("torch.autograd.profiler", lambda module: other_profiler.watch(module, _follow))
