"""Notes the packages that the program imported, and that none of its code then used.

Samples cannot show this, since they miss a brief use. So it goes by the names in the code that ran,
and by which packages refer to which.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType

from tickline import _recorder
from tickline._record.facts import publish
from tickline._record.introspection import is_a, stored
from tickline._record.sources.base import Source


class UnusedImports(Source):
    def stop(self) -> None:
        # The program may start a profile of its own, which stops this one for a while. The list
        # from that time is then replaced by an empty one.
        unused = _unused_packages(_recorder.take_names_read())
        publish(metadata={"unused_packages": sorted(unused)})


def _unused_packages(names_read: dict[str, set[str]]) -> set[str]:
    """These include the packages that only an unused one needs."""
    if not names_read:
        return set()
    modules = {
        name: x
        for name, x in sys.modules.copy().items()
        if type(name) is str and is_a(x, ModuleType)
    }
    # A package's `__init__` imports names for other modules to use.
    names_read = {
        name: read
        for name, read in names_read.items()
        if name in modules and stored(modules[name], "__path__") is None
    }
    suspects = {
        _package_of(value)
        for name, read in names_read.items()
        for key, value in _globals_of(modules[name]).items()
        if key not in read and not key.startswith("__")
    } - {None, "__main__", *sys.stdlib_module_names}
    by_package = defaultdict(list)
    for name in modules:
        by_package[name.partition(".")[0]].append(name)

    def referred_to(name: str) -> Iterator[str | None]:
        values, read = _globals_of(modules[name]), names_read.get(name)
        yield from (_package_of(x) for key, x in values.items() if read is None or key in read)
        yield from (x.partition(".")[0] for x in read or ())  # a function's own imports

    waiting = ["__main__", *({name.partition(".")[0] for name in names_read} - suspects)]
    needed = set(waiting)
    while waiting and not suspects <= needed:
        for name in by_package.get(waiting.pop(), ()):
            found = {x for x in referred_to(name) if x and x in by_package} - needed
            needed |= found
            waiting += found
    return by_package.keys() - needed if suspects - needed else set()


def _globals_of(module: object) -> dict[str, object]:
    return {key: x for key, x in _recorder.attributes_of(module).copy().items() if type(key) is str}


def _package_of(value: object) -> str | None:
    kind = type(value)
    if issubclass(kind, ModuleType):
        name = _recorder.attributes_of(value).get("__name__")
    elif kind is FunctionType or kind is BuiltinFunctionType:
        name = value.__module__
    else:
        name = _module_of_class(value if issubclass(kind, type) else kind)
    return name.partition(".")[0] if type(name) is str else None


def _module_of_class(kind: object) -> object:
    try:
        return vars(type)["__module__"].__get__(kind)  # which a metaclass cannot intercept
    except AttributeError:
        return None
