"""Keeps the modules that tickline imports at start-up from shadowing the program's own modules."""

import os
import sys
from _frozen_importlib_external import PathFinder
from collections.abc import Iterable

from tickline import _recorder

# These are always removed from sys.modules, since it is safe for the program to import a second
# copy. A second copy of other modules would not share the first one's classes or state.
_COPYABLE = {"json", "keyword", "reprlib", "resource", "sysconfig"}


def hide_modules(names: Iterable[str]) -> None:
    """Remove modules from sys.modules, so that the program's `import` finds what it would without
    us.

    Our own code keeps its references to them.
    """
    _recorder.hide_calls(True)
    try:
        library = os.path.dirname(os.__file__)
        ahead = sys.path[: sys.path.index(library)] if library in sys.path else []
        folders = [*_program_folders(), *ahead]
        for name in names:
            top = name.partition(".")[0]
            is_standard = top in sys.stdlib_module_names and top not in sys.builtin_module_names
            if is_standard and (top in _COPYABLE or is_in(folders, top)):
                del sys.modules[name]
    finally:
        _recorder.hide_calls(False)


def is_in(folders: list[str], module: str) -> bool:
    spec = PathFinder.find_spec(module, folders)
    return spec is not None and spec.origin is not None  # a bare folder hides no module


def _program_folders() -> list[str]:
    """What Python is about to put first in sys.path."""
    program = sys.argv[0]
    if program in ("", "-", "-c", "-m"):
        return [] if sys.flags.safe_path else [""]
    beside = [] if sys.flags.safe_path else [os.path.dirname(os.path.realpath(program))]
    return [program, *beside]  # it may be a folder or a zip file
