"""Tells the recorder which folders hold libraries, and so which code is the user's."""

import functools
import os
import sysconfig

from tickline import _recorder
from tickline._model.paths import PACKAGE_FOLDER


@functools.cache
def set_code_roots() -> None:
    folders = {sysconfig.get_path(key) for key in ("stdlib", "platstdlib", "purelib", "platlib")}
    libraries = [_as_prefix(folder) for folder in {*folders, os.path.dirname(os.__file__)}]
    _recorder.set_code_roots(_as_prefix(PACKAGE_FOLDER), libraries)


def is_library_file(path: str) -> bool:
    """Whether `calls="own"` leaves out the functions of this file."""
    set_code_roots()
    return _recorder.is_library_file(os.fsencode(path))


def _as_prefix(folder: str) -> bytes:
    return os.fsencode(os.path.join(folder, ""))
