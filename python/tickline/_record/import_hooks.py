"""Acting on a module as soon as the program has imported it, without importing it ourselves."""

from __future__ import annotations

import sys

from tickline._record.guard import Guard
from tickline._recorder import attributes_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Callback = Callable[[Any], None]

_waiting: dict[str, list[Callback]] = {}


def imported(name: str) -> Any:
    """The module, or None if it is not imported, is mocked, or is still being imported."""
    module = sys.modules.get(name)
    if not issubclass(type(module), type(sys)):
        return None
    return None if _is_lazy(module) or _is_running(_spec_of(module)) else module


def when_imported(name: str, act: Callback, loss: str = "") -> Callable[[], None]:
    """Call back now, or once the module has been imported. The result cancels the wait.

    An exception in `act` becomes a note, in which `loss` says what the trace then lacks.
    """

    def callback(module: object) -> None:
        with Guard(loss or f"tickline could not attach to {name}, so its events are missing"):
            act(module)

    if (module := imported(name)) is not None:
        callback(module)
        return lambda: None
    callbacks = _waiting.setdefault(name, [])
    callbacks.append(callback)
    if _Watcher not in sys.meta_path:
        sys.meta_path.insert(0, _Watcher)
    if spec := _spec_of(module := sys.modules.get(name)):
        if _is_lazy(module):
            _watch_loader(spec)
        else:
            _watch_running_import(spec)
    _announce(name)  # in case that import has just ended

    def cancel() -> None:
        if callback in callbacks:
            callbacks.remove(callback)

    return cancel


def _announce(name: str, module: object = None) -> None:
    module = imported(name) if module is None else module
    callbacks = [] if module is None else _waiting.get(name, [])
    while True:
        try:
            callback = callbacks.pop(0)  # one at a time, since two threads may both be here
        except IndexError:
            return
        callback(module)


def _spec_of(module: object) -> Any:
    return attributes_of(module).get("__spec__")  # getattr() would make a lazy module load


def _is_lazy(module: object) -> bool:
    return type(module).__name__ == "_LazyModule"


def _is_running(spec: object) -> bool:
    return getattr(spec, "_initializing", False) is True


def _watch_loader(spec: ModuleSpec) -> None:
    if hasattr(spec.loader, "exec_module") and not isinstance(spec.loader, _NotifyingLoader):
        spec.loader = _NotifyingLoader(spec.loader)  # type: ignore[assignment]


def _watch_running_import(spec: Any) -> None:
    """Watch an import that has already begun. It ends by clearing `_initializing` on its spec."""
    original = type(spec)

    def set_and_announce(spec: Any, key: str, value: object) -> None:
        object.__setattr__(spec, key, value)
        if key == "_initializing" and not value:
            object.__setattr__(spec, "__class__", original)
            _announce(spec.name)

    if _is_running(spec):
        spec.__class__ = type(original.__name__, (original,), {"__setattr__": set_and_announce})


class _Watcher:
    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not _waiting.get(name) or cls not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(cls) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                with Guard(f"the import of {name} went unseen, so what it records is missing"):
                    _watch_loader(spec)
                return spec
        return None


class _NotifyingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        # Put the real loader back, so that the module never sees our wrapper.
        module.__loader__ = self._loader
        spec = module.__spec__
        if spec is not None:
            spec.loader = self._loader
        name = module.__name__
        self._loader.exec_module(module)
        if _is_running(spec):
            _watch_running_import(spec)  # call back only once the import has finished
        else:
            _announce(name, module)
