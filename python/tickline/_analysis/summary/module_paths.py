"""Gives each call of a torch.nn.Module a place in its model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tickline._analysis.names import MODULE_PREFIX
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._model.operator_inputs import classify
from tickline._model.trace import Timeline

# At the top level, this many instances of a class that are each called once were made afresh.
_AFRESH = 3


class Call(NamedTuple):
    instance: str  # such as "Linear_3"
    caller: int  # the index of the enclosing module's call, or -1
    root: str | None  # these two are None in a trace that tickline did not record
    path: str | None

    @property
    def kind(self) -> str:
        return class_of(self.instance)


class Place(NamedTuple):
    """`root` is the chain of names that leads to a model, and `path` is the way on from there."""

    root: tuple[str, ...]
    path: tuple[str, ...] = ()


def class_of(instance: str) -> str:
    name, _, number = instance.rpartition("_")
    return name if number.isdecimal() else instance


def module_calls(timeline: Timeline, rows: Int64s, callers: Int64s) -> list[Call]:
    def text(value: object) -> str | None:
        return value if isinstance(value, str) else None

    root, roots = classify(timeline, "Module root", text, (Kind.CALL,))
    path, paths = classify(timeline, "Module path", text, (Kind.CALL,))
    names = [label.name.removeprefix(MODULE_PREFIX) for label in timeline.labels]
    columns = (timeline.spans.label[rows], callers, root[rows], path[rows])
    return [
        Call(names[label], caller, roots[root_id], paths[path_id])
        for label, caller, root_id, path_id in zip(*(x.tolist() for x in columns), strict=True)
    ]


def places_of(calls: Sequence[Call]) -> list[Place]:
    """`calls` must have each caller before the calls that it makes."""
    afresh = _made_afresh(calls)
    root_places: dict[str, tuple[str, ...]] = {}
    places: list[Place] = []
    for call in calls:
        above = places[call.caller] if call.caller >= 0 else None
        if call.root is None or call.path is None:
            # Without attribute names, a module is known by the chain of modules that called it.
            name = call.kind if call.kind in afresh else call.instance
            places.append(Place(above.root, (*above.path, name)) if above else Place((name,)))
        elif call.path and call.root in root_places:
            places.append(Place(root_places[call.root], tuple(call.path.split("."))))
        else:
            # A module that is no attribute of its caller's model is listed under that caller.
            name = class_of(call.root) if class_of(call.root) in afresh else call.root
            root = root_places[call.root] = (*above.root, *above.path, name) if above else (name,)
            places.append(Place(root, tuple(filter(None, call.path.split(".")))))
    return places


def _made_afresh(calls: Sequence[Call]) -> set[str]:
    """The classes that have a new instance for each call, judging by how many are called once."""
    unplaced = [call for call in calls if not call.path]
    counts = Counter(call.root or call.instance for call in unplaced)
    # Layers that are each called once, in the only call of their model, were not made afresh.
    caller_counts = Counter(call.instance for call in calls)
    once = defaultdict(set)
    for call in unplaced:
        caller_repeats = call.caller < 0 or caller_counts[calls[call.caller].instance] > 1
        if counts[call.root or call.instance] == 1 and caller_repeats:
            once[call.kind, call.caller < 0].add(call.root or call.instance)
    return {
        kind for (kind, is_top), found in once.items() if len(found) >= (_AFRESH if is_top else 2)
    }
