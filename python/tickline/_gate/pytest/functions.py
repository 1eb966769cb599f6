"""Finds the plain functions that a test's rules name.

Whether a name is a span's or a function's shows only once the test has run. So every function that
it could stand for is traced, and those that it does not stand for are dropped afterwards.
"""

from __future__ import annotations

import gc
import inspect
import os
import re
import sys
from collections.abc import Collection, Iterable
from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType

import numpy as np

from tickline._analysis.diff.names import matching, split_function_name, stable_function_name
from tickline._model.kinds import Kind
from tickline._model.trace import Trace, timeline_of
from tickline._record.introspection import stored
from tickline._record.sources.code_roots import is_library_file
from tickline._recorder import Span, record_function

_QUALIFIED_NAME = re.compile(r"[\w.<>*]+")
# These run between the start of the recording and the test.
_RUNNER_FILES = ("_pytest/", "pluggy/", "unittest/case.py", "<frozen importlib")


def patterns_to_trace(names: Iterable[str]) -> list[str]:
    """Patterns for the qualified names of all functions that these names could stand for."""
    patterns = set()
    for name in names:
        bare = name.partition(" (")[0]
        if name != "*" and _QUALIFIED_NAME.fullmatch(bare):
            last = bare.rpartition(".")[2]
            patterns |= {bare} if "*" in bare else {last, f"*.{last}"}
            if code := _code_of(_imported_as(name)):
                patterns.add(code.co_qualname)
    return sorted(patterns)


def seems_a_function(name: str) -> bool:
    """Whether the name fits a function that exists by now, and that has no span of its own name."""
    if _code_of(_imported_as(name)):
        return True
    bare = name.partition(" (")[0]
    functions = [each for each in gc.get_objects() if type(each) is FunctionType]
    if any(_has_span(each, name) for each in functions if each.__qualname__ == bare):
        return False
    codes = [function.__code__ for function in functions]
    for code in codes:
        codes += [inner for inner in code.co_consts if type(inner) is CodeType]
    written = (code for code in codes if not code.co_filename.startswith("<"))
    own = {code.co_qualname for code in written if not is_library_file(code.co_filename)}
    return (
        any(code.co_qualname == bare for code in codes)
        or any(each.endswith(f".{bare}") for each in own)
        or bool(matching(bare, own))
    )


def is_native_function(name: str) -> bool:
    return type(_imported_as(name)) in (BuiltinFunctionType, MethodDescriptorType)


def keys_named(name: str, keys: Collection[str], functions: Collection[str]) -> list[str]:
    """The spans and functions of a trace that a name stands for.

    A span hides the function of the same name. A library's functions count only if nothing else
    fits, so that a budget for the project's `load` is not spent by `json.load`.
    """
    if name in keys or name == "*":
        return matching(name, keys)
    split = {key: function for key in functions if (function := split_function_name(key))}
    hidden = {k for k, f in split.items() if f.name in keys or f.file.startswith(_RUNNER_FILES)}
    own = {key for key, function in split.items() if not _is_library(function.file)}
    found = matching(name, keys, functions)
    if "*" in name:
        found = [key for key in found if key not in hidden]
    elif code := _code_of(_imported_as(name)):
        return [
            key
            for key, function in split.items()
            if function.name == code.co_qualname and code.co_filename.endswith(function.file)
        ]
    nearest = [key for key in found if key not in split or key in own]
    inner = [key for key in own if split[key].name.endswith(f".{name}")]
    return nearest or sorted(inner) or found


def without_calls(trace: Trace, kept: Collection[str] = ()) -> Trace:
    """Without its Python calls, except those of the functions with these keys."""
    timeline = timeline_of(trace)
    dropped = timeline.labels_of(Kind.CALL)
    names = timeline.labels.names_where(dropped)
    dropped[dropped] = [stable_function_name(name) not in kept for name in names]
    if not dropped.any():
        return trace
    rows = np.flatnonzero(~dropped[timeline.spans.label])
    return Trace(timeline.replace(spans=timeline.spans.take(rows)))


def _has_span(function: FunctionType, name: str) -> bool:
    """A function's own code spells the name, or it is the wrapper that a span's decorator made."""
    held = gc.get_referents(*function.__closure__ or ())
    is_wrapper = any(type(each) in (Span, record_function) and each.name == name for each in held)
    return is_wrapper or name in function.__code__.co_consts


def _imported_as(name: str) -> object:
    """What a name such as `requests.get` refers to, among the modules that have been imported."""
    top, *attributes = name.split(".")
    found: object = sys.modules.get(top) if attributes else None
    for attribute in attributes:
        found = inspect.getattr_static(found, attribute, None)
    return found


def _code_of(function: object) -> CodeType | None:
    """That of the function inside any decorators."""
    while (inner := stored(function, "__wrapped__")) is not None:
        function = inner
    return function.__code__ if type(function) is FunctionType else None


def _is_library(file: str) -> bool:
    """`file` is as a trace gives it, which is relative to an entry of sys.path."""
    paths = (os.path.join(folder, file) for folder in sys.path)
    return is_library_file(next(filter(os.path.exists, paths), file))
