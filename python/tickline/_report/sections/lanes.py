"""What the timeline's lanes are called, and their order."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from tickline._model.kinds import CPU_DEVICE
from tickline._model.tracks import Track
from tickline._text.phrases import shown

_NAME_WIDTH = 80
_KINDS = ("thread", "stream", "copy", "instant")
_NUMBER = re.compile(r"([0-9]{1,30})")


class Lane(NamedTuple):
    group: str
    name: str
    kind: str
    track: Track | None = None

    def drawn(self) -> dict[str, object]:
        group, name = (shown(text.strip(), _NAME_WIDTH) for text in (self.group, self.name))
        return {"group": group, "name": name, "kind": self.kind}

    @property
    def order(self) -> tuple[Any, ...]:
        """It does not depend on which track came first in a file, so it is alike on every rank."""
        kind, track = _KINDS.index(self.kind), self.track
        if track is None:
            return kind, self.name
        process = track.process
        if self.kind == "stream":
            return kind, _by_numbers(self.group), _by_numbers(self.name)
        # Ids differ between ranks, so threads are ordered by their names without them first.
        role = track.tid != process.pid, track.is_task, _NUMBER.sub("", self.name)
        # Kineto puts the threads that it could not place in a process 0.
        owner = process.source, process.pid == 0, _by_numbers(str(process.pid))
        return kind, *owner, *role, _by_numbers(self.name)


INSTANTS = Lane("Instants", "all threads", "instant")


def lane_of_track(track: Track) -> Lane:
    process = track.process
    if track.device == CPU_DEVICE:
        unnamed = "(no thread id)" if track.tid is None else f"thread {track.tid}"
        return Lane(
            process.name or f"process {process.pid}", track.name or unnamed, "thread", track
        )
    rank = "" if process.rank is None else f"rank {process.rank} "
    name = track.name if track.stream is None else f"stream {track.stream}"
    return Lane(f"{rank}device {track.device}", name, "stream", track)


def lane_of_copies(direction: str) -> Lane:
    return Lane("Copies", direction, "copy")


def _by_numbers(text: str) -> list[str | int]:
    """A key that puts stream 7 before stream 20. Splitting leaves the numbers at odd places."""
    return [int(part) if at % 2 else part for at, part in enumerate(_NUMBER.split(text))]
