"""Reading an operator's arguments, which are stored under Kineto's keys."""

from __future__ import annotations

import ast
import json
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from tickline._model.columns import Int64s
from tickline._model.kinds import BACKWARD_SCOPE, USER_SCOPE, Extra, Kind
from tickline._model.trace import Timeline

RECORD_ID = "Record function id"
META_INPUTS = "Meta inputs"  # ours: an input holds no data, so the call did no work
COLLECTIVE_KEYS = frozenset(
    {
        *("Collective name", "dtype", "In msg nelems", "Out msg nelems"),
        *("In split size", "Out split size", "Group size", "Global rank start"),
        *("Global rank stride", "Process Group Name", "Process Group Description"),
        *("Process Group Ranks", "Rank", "Src Rank", "Dst Rank", "Seq", "Comms Id"),
        *("Input Tensors start", "Output Tensors start", "Is asynchronized op"),
    }
)
# An operator's other arguments are its keyword inputs.
_OPERATOR_KEYS = frozenset(
    {
        *("Input Dims", "Input Strides", "Input type", "Concrete Inputs", "Overload Name"),
        *("Fwd thread id", "Fwd tid", "flops", "Ev Idx", RECORD_ID, META_INPUTS),
    }
)

_decode_at = json.JSONDecoder().raw_decode


def classify(
    timeline: Timeline,
    key: str,
    convert: Callable[[Any], Hashable],
    kinds: tuple[Kind, ...] = (Kind.OPERATOR, Kind.SCOPE),
) -> tuple[Int64s, list[Any]]:
    """Group spans by the value of one argument, after passing it through `convert`.

    Returns each span's group and each group's value. Group 0 holds the spans that lack the
    argument, and has the value `convert(None)`. Only that argument is parsed, and only once for
    each distinct set of arguments.
    """
    spans = timeline.spans
    args = spans.extra(Extra.ARGS)
    args = args.where(timeline.labels_of(*kinds)[spans.label[args.rows]])
    distinct, position = np.unique(args.values, return_inverse=True)
    marker = f'"{key}":'
    numbers = {convert(None): 0}
    found = []
    for index in distinct.tolist():
        _, present, rest = timeline.args[index].partition(marker)
        value = _decode_at(rest.lstrip())[0] if present else None
        found.append(numbers.setdefault(convert(value), len(numbers)))
    column = np.zeros(len(spans), np.int64)
    column[args.rows] = np.array(found, np.int64)[position]
    return column, list(numbers)


def flat_shapes(dimensions: Any) -> tuple[tuple[int, ...], ...]:
    """Input shapes as torch groups by them, with an empty shape for a list of tensors."""
    return tuple(
        tuple(shape) if isinstance(shape, list) and all(type(n) is int for n in shape) else ()
        for shape in (dimensions if isinstance(dimensions, list) else ())
    )


def input_shapes(arguments: Mapping[str, Any]) -> list[list[int]]:
    return list(map(list, flat_shapes(arguments.get("Input Dims"))))


def concrete_inputs(arguments: Mapping[str, Any]) -> list[Any]:
    def parse(text: str) -> Any:
        try:
            return float(text) if text in ("inf", "-inf", "nan") else ast.literal_eval(text)
        except (ValueError, SyntaxError):
            return None

    return list(map(parse, arguments.get("Concrete Inputs", ())))


def keyword_inputs(arguments: Mapping[str, Any]) -> dict[str, Any]:
    others = COLLECTIVE_KEYS if "Collective name" in arguments else ()
    return {k: v for k, v in arguments.items() if k not in _OPERATOR_KEYS and k not in others}


def scope_of(name: str, kind: Kind, arguments: Mapping[str, Any]) -> int:
    if kind in (Kind.SPAN, Kind.SCOPE):
        return USER_SCOPE
    is_node = arguments.get("Fwd thread id") and not name.startswith("autograd::engine::")
    return BACKWARD_SCOPE if is_node else 0
