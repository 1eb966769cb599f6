"""Inspects the program's objects without running any of the program's code.

Even `getattr` and `isinstance` can run its hooks, and so make a lazy proxy load.
"""

from functools import partial
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType
from typing import Any

from tickline._recorder import attributes_of

# Through type's own descriptors, which a metaclass cannot intercept.
_bases_of = vars(type)["__mro__"].__get__
_members_of = vars(type)["__dict__"].__get__


def is_a(value: object, kind: type) -> bool:
    return any(base is kind for base in _bases_of(type(value)))


def has_method(value: object, name: str) -> bool:
    return any(name in _members_of(base) for base in _bases_of(type(value)))


def stored(value: object, name: str) -> Any:
    """An attribute that the object itself holds, or else None."""
    for base in _bases_of(type(value)):
        member = _members_of(base).get(name)
        if type(member) is GetSetDescriptorType or type(member) is MemberDescriptorType:
            try:
                return member.__get__(value)
            except AttributeError:
                break
    return attributes_of(value).get(name)


def name_of(function: Any) -> str:
    """A function's or a class's qualified name, or else that of the object's class."""
    if type(function) is FunctionType:
        return function.__qualname__
    if is_a(function, partial):
        return name_of(stored(function, "func"))
    if type(function) is MethodType:
        return name_of(function.__func__)
    name = stored(function, "__qualname__")
    return name if type(name) is str else name_of(type(function))


def name_of_process(process: object) -> str:
    name = stored(process, "_name")
    return name if type(name) is str else "python"
