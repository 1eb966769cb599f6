"""Running our code around another library's function, for as long as a recording lasts."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from tickline._record.guard import Guard
from tickline._record.import_hooks import when_imported
from tickline._record.introspection import stored

Arguments = tuple[Any, ...]


def patch(
    undo: ExitStack,
    module: str,
    path: str,
    loss: str,
    *,
    before: Callable[[Arguments], Arguments | None] | None = None,
    after: Callable[[Arguments], object] | None = None,
    returned: Callable[[Arguments, Any], object] | None = None,
    optional: bool = False,
    if_replaced: Callable[[], None] | None = None,
) -> None:
    """Once `module` is imported, wrap its "function" or "Class.method".

    The hooks get the call's positional arguments, and `before` may return others. `after` runs
    however the call ends, and `returned` gets its result. A failure in a hook is noted with `loss`,
    and so is a function that is missing, unless it is `optional`.

    A mock is left alone, since it does none of the work that we record. With `if_replaced`, so is
    any other function that stands in for the module's own, and that callback runs instead.
    """
    guard = Guard(loss)
    class_name, _, name = path.rpartition(".")

    def install(library: Any) -> None:
        owners = _classes(library, class_name, name, optional) if class_name else [library]
        found = {owner: vars(owner)[name] for owner in owners if name in vars(owner)}
        if not found and not optional:
            raise TypeError(f"{module}.{path} is missing")
        wanted = [
            (owner, function)
            for owner, function in found.items()
            if _is_plain(function) and (not if_replaced or _is_from(function, library))
        ]
        for owner, function in wanted:
            wrap(owner, function)
        if if_replaced and not wanted:
            if_replaced()

    def wrap(owner: Any, function: Any) -> None:
        installed = True

        @functools.wraps(function)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            if installed and before:
                # A server passes here for each request, and entering a guard costs two calls.
                try:
                    args = before(args) or args
                except Exception:
                    with guard:
                        raise
            try:
                result = function(*args, **kwargs)
                if installed and returned:
                    with guard:
                        returned(args, result)
                return result
            finally:
                if installed and after:
                    with guard:
                        after(args)

        def restore() -> None:
            nonlocal installed
            installed = False
            # If someone has wrapped our wrapper since, it has to stay. It then only passes calls
            # on.
            if vars(owner).get(name) is replacement:
                setattr(owner, name, function)

        if not class_name:
            replacement.__module__ = module  # where pickle will look for it
        setattr(owner, name, replacement)
        undo.callback(restore)

    undo.callback(when_imported(module, install, loss))


def _classes(library: ModuleType, class_name: str, method: str, optional: bool) -> list[type]:
    """The classes that define the method: behind the module's name for it, and the original."""
    # gevent and others replace a class with a subclass, which may only inherit the method.
    bases = stored(vars(library).get(class_name), "__mro__") or ()
    classes = [base for base in bases if method in vars(base)][:1]
    if optional or (classes and stored(classes[0], "__module__") == library.__name__):
        return classes
    # A mock has taken the name. Whoever imported the class before that still uses the original.
    return classes + [
        each
        for each in _every_class()
        if stored(each, "__qualname__") == class_name
        and stored(each, "__module__") == library.__name__
    ]


def _every_class() -> list[type]:
    found: list[type] = [object]
    seen = set()  # by id, since a metaclass may define hashing
    for base in found:
        subclasses: list[type] = type.__subclasses__(base)
        for subclass in subclasses:
            if id(subclass) not in seen:
                seen.add(id(subclass))
                found.append(subclass)
    return found


def _is_plain(function: object) -> bool:
    """unittest.mock's autospec makes real functions, which hold their mock as an attribute."""
    is_function = type(function) in (FunctionType, BuiltinFunctionType)
    return is_function and stored(function, "mock") is None


def _is_from(function: object, library: ModuleType) -> bool:
    """Whether it is the library's own function, or a decorated one."""
    while type(inner := stored(function, "__wrapped__")) is FunctionType:
        function = inner
    return stored(function, "__globals__") is vars(library)
