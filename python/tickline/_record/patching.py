"""Running our code around another library's function, for as long as a recording lasts."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from types import BuiltinFunctionType, FunctionType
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
) -> None:
    """Once `module` is imported, wrap its "function" or "Class.method".

    The hooks get the call's positional arguments, and `before` may return others. `after` runs
    however the call ends, and `returned` gets its result. A failure in a hook is noted with `loss`,
    and so is a function that is missing or mocked, unless it is `optional`.
    """
    guard = Guard(loss)

    def install(owner: Any) -> None:
        *classes, name = path.split(".")
        for class_name in classes:
            # Patch the class that defines the method, because gevent and others replace classes
            # with subclasses.
            bases = stored(vars(owner).get(class_name), "__mro__") or ()
            owner = next((base for base in bases if name in vars(base)), None)
        original = vars(owner).get(name) if owner is not None else None
        if type(original) not in (FunctionType, BuiltinFunctionType):
            if optional:
                return
            raise TypeError(f"{module}.{path} is missing or mocked")
        function: Any = original
        installed = True

        @functools.wraps(function)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            if installed and before:
                with guard:
                    args = before(args) or args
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
                setattr(owner, name, original)

        if not classes:
            replacement.__module__ = module  # where pickle will look for it
        setattr(owner, name, replacement)
        undo.callback(restore)

    undo.callback(when_imported(module, install, loss))
