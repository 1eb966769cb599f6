"""Charges the time of each span to the module that it was spent for."""

from __future__ import annotations

import numpy as np

from tickline import _kernels
from tickline._analysis.backward import backward_labels
from tickline._analysis.names import module_labels, partial_labels
from tickline._analysis.slices import Slice
from tickline._analysis.summary.module_paths import Call, Identity, module_identities
from tickline._model.columns import ABSENT, Int32s, Int64s, Mask, Sparse
from tickline._model.kinds import Extra
from tickline._model.trace import rows_labelled

TIMES = ("forward_ns", "backward_ns", "forward_device_ns", "backward_device_ns")
# A backward node may come slices after its forward operator, so this many of those are remembered.
_MOST_REMEMBERED = 1_000_000
_SEQUENCE_BITS = 40


class ModuleTimes:
    """`sums` has a count and then `TIMES` for each of `calls`, less those of the modules it calls.

    `outside` has the same for the backward nodes that belong to no module.
    """

    def __init__(self) -> None:
        self.calls: dict[Call, int] = {}
        self.sums: Int64s = np.zeros((1 + len(TIMES), 0), np.int64)
        self.outside: Int64s = np.zeros(1 + len(TIMES), np.int64)
        self.partial: set[int] = set()
        self._latest: dict[Identity, int] = {}
        self._callers: list[int] = []
        self._made_by = ABSENT  # the call of each earlier operator, by process and sequence number

    def add(self, part: Slice, is_counted: Mask) -> None:
        """Only operators tie backward time to a module. So that the two passes stay comparable,
        a span is counted only if operators were being recorded when it began.
        """
        timeline, spans, tree, backward = part.timeline, part.spans, part.tree, part.backward
        is_module = module_labels(timeline)
        rows = rows_labelled(spans, is_module)
        call = np.full(len(spans) + 1, -1, np.int32)  # the last entry is for row -1
        module = np.append(tree.inside(is_module), np.int32(-1))
        is_repeat = backward.is_inside[rows]
        call[rows] = self._calls_of(part, rows, module[tree.parent[rows]])
        self.partial.update(call[rows[partial_labels(timeline)[spans.label[rows]]]].tolist())
        call[:-1] = call[module[:-1]]
        owner = self._owners(part, call, rows[is_repeat])

        in_backward, count = backward.is_inside, np.zeros(len(spans), np.int64)
        count[part.own(rows[~is_repeat])] = 1
        nodes = part.own(backward.rows[backward.is_outermost])
        count[nodes[owner[nodes] < 0]] = 1
        tasks, launcher, _ = tree.launched
        device = tree.add_at(launcher, spans.duration[tasks] * part.holds(spans.start[launcher]))
        uncut = (
            count,
            *(
                times * side
                for times in (tree.self_ns, device)
                for side in (~in_backward, in_backward)
            ),
        )
        columns = [column * is_counted for column in uncut]
        sums = [_kernels.sum_by(owner, column, len(self.calls)) for column in columns]
        self.sums = np.pad(self.sums, ((0, 0), (0, len(self.calls) - self.sums.shape[1]))) + sums
        unowned = np.flatnonzero(in_backward & (owner < 0))
        self.outside += [column[unowned].sum() for column in columns]

    def _calls_of(self, part: Slice, rows: Int64s, callers: Int32s) -> list[int]:
        """Checkpointing calls a module again in the backward pass, which is no further call."""
        found, numbers = {-1: -1}, dict[tuple[int, Identity], int]()
        identities = module_identities(part.timeline, rows)
        columns = rows.tolist(), callers.tolist(), part.backward.is_inside[rows].tolist()
        for row, caller, is_repeat, identity in zip(*columns, identities, strict=True):
            if not is_repeat:
                if (key := (found[caller], identity)) not in numbers:
                    call = Call(identity[0], found[caller], *identity[1:])
                    numbers[key] = self.calls.setdefault(call, len(self.calls))
                self._latest[identity] = numbers[key]
            found[row] = self._latest.get(identity, found[caller])
        self._callers += [call.caller for call in list(self.calls)[len(self._callers) :]]
        return list(found.values())[1:]

    def _owners(self, part: Slice, call: Int32s, repeats: Int64s) -> Int32s:
        """`call` has the innermost module around each span."""
        spans, tree, backward = part.spans, part.tree, part.backward
        source = part.timeline.track_sources()
        earlier = self._made_by.at(
            source[spans.track[backward.rows]] << _SEQUENCE_BITS | backward.number
        )
        owner = call.copy()
        owner[backward.rows] = np.where(backward.forward >= 0, call[backward.forward], earlier)
        is_marked = np.zeros(len(spans), bool)
        is_marked[backward.rows] = is_marked[repeats] = True
        if len(repeats):
            self._charge_recomputation(part, owner, is_marked, repeats)
        marked = _kernels.nearest_member(tree.parent, is_marked)
        if part.run is not None:
            made = spans.extra(Extra.SEQUENCE)
            made = made.where(~backward.is_inside[made.rows] & (made.values >= 0))
            keys = source[spans.track[made.rows]] << _SEQUENCE_BITS | made.values
            self._remember(keys, call[made.rows])
        return np.where(backward.is_inside, owner[marked], call[:-1])

    def _charge_recomputation(
        self, part: Slice, owner: Int32s, is_marked: Mask, repeats: Int64s
    ) -> None:
        """What is recomputed between the modules goes to the module that had called them."""
        spans, tree = part.spans, part.tree
        around = _kernels.nearest_member(tree.parent, is_marked)[tree.parent]
        is_node = np.isin(around, part.backward.rows)
        firsts = repeats[is_node[repeats] & (owner[repeats] >= 0)]
        caller_in = np.full(len(spans), -2)
        caller_in[around[firsts][::-1]] = np.array(self._callers)[owner[firsts][::-1]]
        # An operator has a sequence number only while gradients are being recorded.
        rows = spans.extra(Extra.SEQUENCE).rows
        rows = rows[
            is_node[rows] & ~is_marked[rows] & ~backward_labels(part.timeline)[spans.label[rows]]
        ]
        rows = rows[caller_in[around[rows]] > -2]
        owner[rows], is_marked[rows] = caller_in[around[rows]], True

    def _remember(self, keys: Int64s, calls: Int32s) -> None:
        """Of the operators with one sequence number, the last made the node."""
        keys = np.append(self._made_by.rows, keys)[::-1][:_MOST_REMEMBERED]
        values = np.append(self._made_by.values, calls)[::-1]
        distinct, last = np.unique(keys, return_index=True)
        self._made_by = Sparse(distinct, values[last])
