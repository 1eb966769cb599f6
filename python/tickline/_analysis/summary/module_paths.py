"""Gives each call of a torch.nn.Module a place in its model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tickline._analysis.combinations import combinations
from tickline._analysis.names import MODULE_PREFIX
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._model.operator_inputs import classify
from tickline._model.trace import Timeline

# At the top level, this many instances of a class that are each called once were made afresh.
_AFRESH = 3

Identity = tuple[str, str | None, str | None]  # a module's instance, root and path


class Call(NamedTuple):
    """All the calls of one module that came through the same chain of modules."""

    instance: str  # such as "Linear_3"
    caller: int  # the index of the enclosing module's Call, or -1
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


def module_identities(timeline: Timeline, rows: Int64s) -> list[Identity]:
    """Which module each of these spans is a call of."""

    def text(value: object) -> str | None:
        return value if isinstance(value, str) else None

    modules = timeline.replace(spans=timeline.spans.take(rows))
    root, roots = classify(modules, "Module root", text, (Kind.CALL,))
    path, paths = classify(modules, "Module path", text, (Kind.CALL,))
    case, cases = combinations(modules.spans.label, root, path)
    names = timeline.labels.names
    identities = [
        (names[label].removeprefix(MODULE_PREFIX), roots[root_id], paths[path_id])
        for label, root_id, path_id in cases
    ]
    return [identities[at] for at in case.tolist()]


def places_of(calls: Sequence[Call], counts: Sequence[int]) -> list[Place]:
    """`calls` must have each caller before the calls that it makes."""
    afresh = _made_afresh(calls, counts)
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
            root = (*above.root, *above.path, call.root) if above else (call.root,)
            root_places[call.root] = root
            places.append(Place(root, tuple(filter(None, call.path.split(".")))))
    return places


def _made_afresh(calls: Sequence[Call], counts: Sequence[int]) -> set[str]:
    """The classes that have a new instance for each call, judging by how many are called once.

    That is only for other tools' traces. In ours, a root takes over a dead one's number.
    """
    total: Counter[str] = Counter()
    for call, count in zip(calls, counts, strict=True):
        total[call.instance] += count
    once = defaultdict(set)
    for call in calls:
        # Layers that are each called once, in the only call of their model, were not made afresh.
        caller_repeats = call.caller < 0 or total[calls[call.caller].instance] > 1
        if call.root is None and total[call.instance] == 1 and caller_repeats:
            once[call.kind, call.caller < 0].add(call.instance)
    return {
        kind for (kind, is_top), found in once.items() if len(found) >= (_AFRESH if is_top else 2)
    }
