"""What a process said about itself, as read back from its capture."""

import json
from collections.abc import Iterable
from typing import Any

from tickline._model.notes import Note


class Facts:
    """Later facts replace earlier ones, except that metadata and notes add up.

    Whatever has the wrong shape is passed over, since a file may be damaged.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self.metadata: dict[str, Any] = {}
        self.notes: list[Note] = []
        self._others: dict[str, Any] = {}
        for text in texts:
            try:
                self._add(**json.loads(text))
            except (ValueError, TypeError, OverflowError, RecursionError):
                continue

    def _add(self, /, metadata: Any = (), notes: Any = (), **others: Any) -> None:
        self.metadata.update({str(key): value for key, value in dict(metadata).items()})
        self.notes += [Note(str(code), int(count), str(message)) for code, count, message in notes]
        self._others.update(others)

    def holds(self, key: str) -> bool:
        return self._others.get(key) is True

    def text(self, key: str) -> str:
        value = self._others.get(key)
        return value if isinstance(value, str) else ""

    @property
    def rank(self) -> int | None:
        info = self.metadata.get("distributedInfo")
        rank = info.get("rank") if isinstance(info, dict) else None
        return rank if isinstance(rank, int) else None
