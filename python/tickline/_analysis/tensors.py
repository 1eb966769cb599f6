"""The tensors and values that an operator was given, read from arguments that may be damaged."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tickline._model.columns import Int64s
from tickline._model.kinds import Extra
from tickline._model.trace import Timeline

_MOST_ELEMENTS = 2**63
_MOST_DIMENSIONS = 64
# Kineto numbers each event, which would make every set of arguments a distinct one.
_EVENT_NUMBERS = re.compile(r'"(?:Ev Idx|Record function id)": ?-?\d+')


class UnknownError(Exception):
    """The arguments are missing, malformed, or not enough to go by."""


class DataType(NamedTuple):
    name: str
    size: int  # in bytes
    category: int  # torch promotes bool (0) to integer (1), and integer to floating point (2)


BOOL, INT32, FP32 = DataType("bool", 1, 0), DataType("int32", 4, 1), DataType("fp32", 4, 2)

# Operators spell a type as C++ does, and collectives as torch's ScalarType does.
_SPELLINGS = {
    BOOL: ("bool",),
    DataType("uint8", 1, 1): ("unsigned char", "byte"),
    DataType("int8", 1, 1): ("signed char", "char"),
    DataType("int16", 2, 1): ("short", "short int"),
    INT32: ("int",),
    DataType("int64", 8, 1): ("long", "long int", "long long", "__int64"),
    DataType("fp8", 1, 2): ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    DataType("fp16", 2, 2): ("half",),
    DataType("bf16", 2, 2): ("bfloat16",),
    FP32: ("float",),
    DataType("fp64", 8, 2): ("double",),
}
_TYPES = {spelling: kind for kind, spellings in _SPELLINGS.items() for spelling in spellings}
# Old versions of Kineto call a Python number Int, Double or Bool.
_NOT_TENSORS = ("", "Scalar", "ScalarList", "GenericList", "Int", "Double", "Bool", "String")


def data_type(spelling: object) -> DataType:
    found = _TYPES.get(str(spelling).removeprefix("c10::").lower())
    if found is None:
        raise UnknownError
    return found


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    type: DataType
    stored: int  # its elements, less those that an expanded dimension only repeats

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.stored * self.type.size


class Inputs:
    """An operator's positional inputs. Every method raises UnknownError if it cannot tell."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._arguments = arguments

    def __len__(self) -> int:
        types = self._arguments.get("Input type")
        return len(types) if isinstance(types, list) else 0

    def is_tensor(self, at: int) -> bool:
        return self._entry("Input type", at) not in _NOT_TENSORS

    def is_blank(self, at: int) -> bool:
        return bool(self._entry("Input type", at) == "")

    def tensor(self, at: int, *ranks: int) -> Tensor:
        """`ranks`, if any are given, are the numbers of dimensions that it may have."""
        shape = whole_numbers(self._entry("Input Dims", at))
        require(self.is_tensor(at) and (not ranks or len(shape) in ranks))
        stored = math.prod(shape)
        require(stored < _MOST_ELEMENTS)
        if "Input Strides" in self._arguments and stored:
            strides = whole_numbers(self._entry("Input Strides", at))
            # A sparse tensor has a shape but no strides, and its shape says nothing of the work.
            require(len(strides) == len(shape))
            stored = math.prod(size for size, step in zip(shape, strides, strict=True) if step)
        return Tensor(shape, data_type(self._entry("Input type", at)), stored)

    def value(self, at: int) -> Any:
        """A number, a bool or a list of them, or None where the operator was given None."""
        text = self._entry("Concrete Inputs", at)
        require(isinstance(text, str))
        # torch writes the float 1.0 as "1.".
        spelt = text.lower() + "0" if text.endswith(".") else text.lower()
        try:
            return json.loads(spelt or "null")
        except (ValueError, RecursionError):
            raise UnknownError from None

    def value_or_none(self, at: int) -> Any:
        try:
            return self.value(at)
        except UnknownError:
            return None

    def flag(self, at: int) -> bool:
        value = self.value(at)
        require(value in (True, False))
        return bool(value)

    def _entry(self, key: str, at: int) -> Any:
        entries = self._arguments.get(key)
        if not isinstance(entries, list) or at >= len(entries):
            raise UnknownError
        return entries[at]


def require(condition: object) -> None:
    if not condition:
        raise UnknownError


def whole_numbers(value: Any) -> tuple[int, ...]:
    require(isinstance(value, list) and len(value) <= _MOST_DIMENSIONS)
    require(all(type(number) is int and 0 <= number < _MOST_ELEMENTS for number in value))
    return tuple(value)


def without_event_numbers(arguments: str) -> str:
    return _EVENT_NUMBERS.sub("", arguments)


def distinct_arguments(timeline: Timeline, rows: Int64s) -> tuple[Int64s, list[dict[str, Any]]]:
    """The distinct sets of arguments of these spans, and which one each span has.

    Row -1 and a span without arguments have the empty set.
    """
    ids, position = np.unique(timeline.spans.extra(Extra.ARGS).at(rows), return_inverse=True)
    numbers: dict[str, int] = {}
    sets: list[dict[str, Any]] = []
    found = np.empty(len(ids), np.int64)
    for at, index in enumerate(ids.tolist()):
        text = without_event_numbers(timeline.args[index]) if index >= 0 else ""
        if text not in numbers:
            numbers[text] = len(sets)
            try:
                sets.append(timeline.arguments(index))
            except (ValueError, RecursionError):
                sets.append({})
        found[at] = numbers[text]
    return found[position], sets
