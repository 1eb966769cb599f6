"""Whether a collective that does not name its process group can be taken to span the whole job."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tickline._analysis.communication.descriptions import Description
from tickline._model.metadata import integer_in, job_in

# Each process group has a stream of its own with NCCL, and two threads of its own with gloo.
_LANES_PER_GROUP = {True: 1, False: 2}


class Groups(NamedTuple):
    world_size: int | None
    may_be_split: bool  # there are signs of a group that is not the whole job
    is_listed: bool  # the trace lists the job's groups

    @classmethod
    def of(
        cls, metadata: Mapping[str, Any], seen: Iterable[int | None], lanes: Mapping[bool, int]
    ) -> Groups:
        """`seen` are the sizes of the groups that some records give away."""
        job = job_in(metadata)
        world = integer_in(job.get("world_size"))
        world = world if world is not None and world > 0 else None
        listed = job["group_sizes"] if isinstance(job.get("group_sizes"), list) else []
        sizes = {*map(integer_in, listed), *seen} - {None}
        if not lanes[False]:
            # A group of one rank launches no kernel, so no record can be from it.
            sizes -= {1}
        groups = max(len(listed), 1)
        has_more = any(count > groups * _LANES_PER_GROUP[side] for side, count in lanes.items())
        has_other_sizes = bool(sizes - {world}) if world else len(sizes) > 1
        # Of two ranks, any group that communicates has both.
        return cls(world, has_other_sizes or (has_more and world != 2), bool(listed))

    @classmethod
    def of_ranks(cls, ranks: Sequence[Groups]) -> Groups:
        worlds = {rank.world_size for rank in ranks} - {None}
        may_be_split = len(worlds) > 1 or any(rank.may_be_split for rank in ranks)
        world = worlds.pop() if len(worlds) == 1 else None
        return cls(world, may_be_split, all(rank.is_listed for rank in ranks))

    def completed(self, description: Description) -> Description:
        """With the size of its group, and of its whole buffer, if those can be known."""
        members, size = description.members, description.size
        if members is None and description.group is None and not self.may_be_split:
            members = self.world_size
        if description.is_one_part:
            size = size * members if size is not None and members else None
        return description._replace(members=members, size=size, is_one_part=False)
