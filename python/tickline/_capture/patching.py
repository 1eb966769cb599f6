"""Wrapping another library's method for as long as a recording lasts."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from tickline._capture.imports import when_imported


def wrap_method(undo: ExitStack, module: str, path: str, wrapper: Callable[..., Any]) -> None:
    """Once `module` is imported, send calls of `path`, as in "Class.method", through `wrapper`.

    The wrapper gets the original function first, and then its arguments.
    """
    class_name, method = path.split(".")

    def install(imported: Any) -> None:
        owner = getattr(imported, class_name)
        original = getattr(owner, method)
        installed = True

        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs) if installed else original(*args, **kwargs)

        def restore() -> None:
            nonlocal installed
            installed = False
            # Someone else may have wrapped it since. Ours then stays, and only passes calls on.
            if getattr(owner, method) is replacement:
                setattr(owner, method, original)

        setattr(owner, method, replacement)
        undo.callback(restore)

    undo.callback(when_imported(module, install))
