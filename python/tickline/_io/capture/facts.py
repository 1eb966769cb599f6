"""What a process said about itself, as read back from its capture."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from tickline._model.metadata import integer_in, object_in, rank_in
from tickline._model.note_catalog import entry_for
from tickline._model.notes import Note
from tickline._recorder import Capture


class Facts:
    """The facts of one capture. Later ones replace earlier ones, but metadata and notes add up.

    A fact of the wrong shape is skipped, since the file may be damaged.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self.metadata: dict[str, Any] = {}
        self.notes: list[Note] = []
        # For each executor: its tasks' time on the CPU, and their wall time, in this process.
        self.pools: dict[str, tuple[int, int]] = {}
        self.workers: dict[str, int] = {}  # the most that each executor may have
        self.muted: list[str] = []  # the functions that the overhead budget turned off, in order
        self.threads: dict[int, str] = {}  # by tid, the names of those that were only sampled
        self._others: dict[str, Any] = {}
        for text in texts:
            try:
                self._add(**json.loads(text))
            except (ValueError, TypeError, OverflowError, RecursionError):
                continue

    def _add(self, /, metadata: Any = (), notes: Any = (), pools: Any = (), **others: Any) -> None:
        for queue, (cpu_ns, wall_ns) in dict(pools).items():
            self.pools[queue] = int(cpu_ns), int(wall_ns)
        self.workers.update(dict(others.pop("workers", ())))
        self.threads |= {int(tid): str(x) for tid, x in dict(others.pop("threads", ())).items()}
        self.muted += map(str, others.pop("muted", ()))
        self.metadata.update({str(key): value for key, value in dict(metadata).items()})
        for code, count, message in notes:
            # C++ stores no message, so that the catalog has the only one.
            self.notes.append(Note(str(code), int(count), str(message or entry_for(code).message)))
        self._others.update(others)

    def holds(self, key: str) -> bool:
        return self._others.get(key) is True

    def text(self, key: str) -> str:
        value = self._others.get(key)
        return value if isinstance(value, str) else ""

    def number(self, key: str) -> int | None:
        return integer_in(self._others.get(key))

    @property
    def rank(self) -> int | None:
        return rank_in(self.metadata)


def facts_of(captures: Sequence[Capture]) -> list[Facts]:
    """The facts of one profile's processes, without the ranks that an outer launcher gave them.

    When srun starts a torchrun on each of two nodes, those are ranks 0 and 1 of a job of two. But
    the job that matters is the one that they start, in which they have no rank.
    """
    facts = [Facts(capture.facts()) for capture in captures]
    stated = {each: object_in(each.metadata.get("distributedInfo")) for each in facts}
    # Only a process that has joined a process group names a backend.
    in_groups = [each for each in facts if "backend" in stated[each]]
    launchers = {each: each.number("launcher") or 0 for each in facts if stated[each]}
    innermost = min(launchers.values(), default=0)
    inner = [each for each, launcher in launchers.items() if launcher == innermost]

    def size(of: Facts) -> int | None:
        return integer_in(stated[of].get("world_size"))

    # Some clusters give a launcher its node's rank in RANK, which is torchrun's own variable. Then
    # only its different WORLD_SIZE tells it from the ranks that it starts.
    sizes = set(map(size, in_groups)) - {1} or set(map(size, inner)) - {1, size(facts[0])}
    for each in launchers.keys() - in_groups:
        if launchers[each] != innermost or (sizes and size(each) not in sizes):
            del each.metadata["distributedInfo"]
    return facts


def ranks_of(captures: Sequence[Capture], facts: Sequence[Facts]) -> list[int | None]:
    """Each capture's rank. A process that states none has that of its parent, if that has one."""
    stated = {c.pid: f.rank for c, f in zip(captures, facts, strict=True) if f.rank is not None}
    # Older captures name no parents. Their children all belong to the profiling process.
    parents = {
        capture.pid: own.number("parent")
        for capture, own in zip(captures, facts, strict=True)
        if capture.is_child
    }
    first = captures[0].pid

    def rank(pid: int) -> int | None:
        for _ in range(len(captures)):  # a reused pid could make a cycle of parents
            if pid in stated or pid not in parents:
                break
            pid = parents[pid] or first
        return stated.get(pid if pid in stated else first)

    return [rank(capture.pid) for capture in captures]
