"""Keeps the modules that tickline loads, before a program starts, from hiding the program's own."""

import os
import sys
from _frozen_importlib_external import PathFinder
from collections.abc import Iterable

from tickline import _recorder

# The program can have a second copy of these, even from a folder that it adds to sys.path later.
# A second copy of the others would not know the first one's classes or state.
_COPYABLE = {"json", "keyword", "reprlib", "resource", "sysconfig"}


def hide_modules(names: Iterable[str]) -> None:
    """We keep our copies. The program's `import` then finds what it would have found alone."""
    _recorder.mute_calls(True)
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
        _recorder.mute_calls(False)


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
