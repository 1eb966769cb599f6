"""The names and kinds that a trace's events share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast, overload

import numpy as np

from tickline._model.columns import Int32s, Mask
from tickline._model.kinds import CATEGORIES, Kind

if TYPE_CHECKING:
    from numpy.typing import NDArray

_Value = TypeVar("_Value")


class Label(NamedTuple):
    """The name and kind that many events share. `given_category` is a file's own `cat`."""

    name: str
    kind: Kind
    given_category: str | None = None
    direction: str | None = None  # of a copy whose name does not say it
    phase: str | None = None  # of a FOREIGN mark

    @property
    def category(self) -> str:
        return CATEGORIES[self.kind] if self.given_category is None else self.given_category


# The fields of a label after its name. Even a trace with a million names has only a few of these.
Style = tuple[Kind, str | None, str | None, str | None]


class Labels(Sequence[Label]):
    """Labels as columns. Treat them as read-only.

    Iterating makes an object for each label, which takes a second for a million of them. Code that
    every table runs should read `names` and `kinds` instead.
    """

    def __init__(self, names: list[str], style_ids: Int32s, styles: Sequence[Style]) -> None:
        self.names = names
        self.kinds: NDArray[np.uint8] = np.array([x[0] for x in styles], np.uint8)[style_ids]
        self._style_ids = style_ids
        self._styles = styles
        self._objects: list[Label] | None = None
        self._derived: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, labels: Iterable[Label]) -> Labels:
        if isinstance(labels, Labels):
            return labels
        objects = list(labels)
        styles: dict[Style, int] = {}
        style_ids = np.fromiter((styles.setdefault(x[1:], len(styles)) for x in objects), np.int32)
        result = cls([label.name for label in objects], style_ids, list(styles))
        result._objects = objects
        return result

    @classmethod
    def plain(cls, names: list[str], kinds: NDArray[np.uint8]) -> Labels:
        """Labels that have only a name and a kind."""
        is_used = np.bincount(kinds) > 0
        styles = [(Kind(kind), None, None, None) for kind in np.flatnonzero(is_used).tolist()]
        return cls(names, (np.cumsum(is_used, dtype=np.int32) - 1)[kinds], styles)

    def derived(self, key: Hashable, derive: Callable[[], _Value]) -> _Value:
        """Work something out from the labels once, however many slices share them."""
        if key not in self._derived:
            self._derived[key] = derive()
        return cast("_Value", self._derived[key])

    def of_kinds(self, kinds: Iterable[Kind]) -> Mask:
        wanted = np.zeros(256, bool)
        for kind in kinds:
            wanted[kind] = True
        return wanted.take(self.kinds)

    def of_styles(self, is_wanted: Callable[[Label], object]) -> Mask:
        """The labels that pass a test which does not look at their names."""
        passed = [bool(is_wanted(Label("", *style))) for style in self._styles]
        return np.array(passed, bool)[self._style_ids]

    def followed_by(self, more: Iterable[Label]) -> Labels:
        others = Labels.of(more)
        style_ids = np.append(self._style_ids, others._style_ids + len(self._styles))
        return Labels(self.names + others.names, style_ids, [*self._styles, *others._styles])

    def restyled(self, chosen: Mask, style: Style) -> Labels:
        if not chosen.any():
            return self
        style_ids = np.where(chosen, np.int32(len(self._styles)), self._style_ids)
        return Labels(self.names, style_ids, [*self._styles, style])

    def named(self, names: frozenset[str], *kinds: Kind) -> Mask:
        """The labels of these kinds that have one of these names."""
        found = self.of_kinds(kinds)
        found[found] = list(map(names.__contains__, self.names_where(found)))
        return found

    def names_where(self, wanted: Mask) -> list[str]:
        return list(map(self.names.__getitem__, wanted.nonzero()[0].tolist()))

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Label]:
        if self._objects is None:
            pairs = zip(self.names, self._style_ids.tolist(), strict=True)
            self._objects = [Label(name, *self._styles[style]) for name, style in pairs]
        return iter(self._objects)

    @overload
    def __getitem__(self, index: int) -> Label: ...
    @overload
    def __getitem__(self, index: slice) -> list[Label]: ...
    def __getitem__(self, index: int | slice) -> Label | list[Label]:
        if self._objects is not None:
            return self._objects[index]
        if isinstance(index, slice):
            return list(self)[index]
        return Label(self.names[index], *self._styles[self._style_ids[index]])
