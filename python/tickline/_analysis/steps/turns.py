"""Where each turn of a training loop ends, if only its optimizers' updates show that."""

from __future__ import annotations

import numpy as np

from tickline._analysis.backward import backward_passes
from tickline._analysis.intervals import Union, interval, union_of
from tickline._analysis.names import data_wait_labels, optimizer_labels, optimizer_step_labels
from tickline._model.columns import NO_ROWS, Int64s, Mask
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import Timeline, rows_labelled
from tickline._model.windows import EARLIEST, LATEST

# A GAN may update its critic five times for each batch. With more updates than this between two
# fetches, the loader is taken to serve something else, such as an evaluation.
_MOST_UPDATES_PER_BATCH = 8
_MOST_MODELS, _FEWEST_TURNS = 4, 3  # for models to be seen to take turns
_SCALER_CHECK = frozenset({"aten::_amp_foreach_non_finite_check_and_unscale_"})


def ends_of_turns(
    timeline: Timeline, tracks: Mask, updates: Union, stretches: Union | None
) -> Int64s:
    """`tracks` are those of one process, and `stretches` are when its operators were recorded."""
    fetches = _starts(timeline, tracks, data_wait_labels(timeline))
    resets = _starts(
        timeline, tracks, optimizer_labels(timeline) & ~optimizer_step_labels(timeline)
    )
    if stretches is None:
        always = interval(EARLIEST, LATEST)
        return _by_passes(timeline, tracks, updates, fetches, resets, always, earlier=0)
    # Backward passes are seen only in a stretch, so the longest one shows how the loop turns.
    if not len(seen := _in_longest(stretches, updates, fetches)):
        return updates.end
    during = interval(updates.end[seen[0] - 1] if seen[0] else EARLIEST, updates.end[seen[-1]])
    within = union_of(updates.start[seen], updates.end[seen])
    known = _by_passes(timeline, tracks, within, fetches, resets, during, earlier=int(seen[0]))
    ends = _continued(known, updates.end, seen, fetches)
    if not timeline.labels.named(_SCALER_CHECK, Kind.OPERATOR).any():
        return ends
    return _with_skipped_in_gaps(ends, resets, during)


def _starts(timeline: Timeline, tracks: Mask, labels: Mask) -> Int64s:
    rows = rows_labelled(timeline.spans, labels)
    return np.sort(timeline.spans.start[rows[tracks[timeline.spans.track[rows]]]])


def _in_longest(stretches: Union, updates: Union, fetches: Int64s) -> Int64s:
    """The updates that lie in one stretch, each with all the time since the update before."""
    if not len(stretches.start):
        return NO_ROWS
    # The first turn begins with its batch. Without one, it may reach back to the recording's start.
    has_batch = len(fetches) and fetches[0] < updates.start[0]
    began = fetches[0] if has_batch else min(stretches.start[0], updates.start[0])
    since = np.append(began, updates.end[:-1])
    first = np.searchsorted(since, stretches.start)
    last = np.searchsorted(updates.end, stretches.end, "right")
    longest = np.argmax(last - first)
    return np.arange(first[longest], last[longest])


def _continued(known: Int64s, updates: Int64s, seen: Int64s, fetches: Int64s) -> Int64s:
    """The turns outside the `seen` updates are taken to be divided as the known ones are."""
    size = max(_typical(_counts(updates[seen], known)), 1)
    # The stretch may have ended in the middle of a turn.
    known = known[: max(len(known) - 1, 1)]
    last_known = np.searchsorted(updates, known[-1], "right") - 1
    is_end = (np.arange(len(updates)) - last_known) % size == 0
    batches = updates[seen][_groups(updates[seen], fetches)[0]]
    if len(batches) > 1 and np.isin(np.intersect1d(known, updates), batches).all():
        last, sizes = _groups(updates, fetches)
        is_end &= np.repeat(sizes > _MOST_UPDATES_PER_BATCH * size, sizes)
        is_end[last] = True
    is_end[seen[0] : last_known + 1] = False
    return np.union1d(known, updates[is_end])


def _with_skipped_in_gaps(ends: Int64s, resets: Int64s, known: Union) -> Int64s:
    """Without passes, a skipped update shows as a turn with a second reset well inside it."""
    added = np.setdiff1d(_with_skipped_updates(ends, resets, NO_ROWS, resets), ends)
    if not len(added := added[~known.covers(added)]):
        return ends
    following = np.searchsorted(ends, added)
    shorter = np.minimum(ends[following] - added, added - ends[following - 1])
    return np.union1d(ends, added[4 * shorter > _typical(np.diff(ends))])


def _by_passes(
    timeline: Timeline,
    tracks: Mask,
    updates: Union,
    fetches: Int64s,
    resets: Int64s,
    during: Union,
    *,
    earlier: int,
) -> Int64s:
    """`earlier` is how many updates came before these."""
    spans = timeline.spans
    nodes, begins_pass = backward_passes(timeline)
    nodes = nodes[begins_pass & tracks[spans.track[nodes]] & during.covers(spans.start[nodes])]
    nodes = nodes[np.argsort(spans.start[nodes], kind="stable")]
    # However many passes a closure runs, they count as one.
    passes = spans.start[nodes]
    around = np.maximum(np.searchsorted(updates.start, passes, "right") - 1, 0)
    passes, first = np.unique(
        np.where(updates.covers(passes), updates.start[around], passes), return_index=True
    )
    if len(passes) < 2:
        return updates.end
    numbers = spans.extra(Extra.SEQUENCE).at(nodes[first])
    fetches, resets = fetches[during.covers(fetches)], resets[during.covers(resets)]
    ends = _after_each_pass(updates.end, passes)
    by_batch = _after_each_batch(ends, passes, fetches)
    ends = _after_each_cycle(ends, passes, numbers, earlier) if by_batch is None else by_batch
    return _with_skipped_updates(ends, passes, fetches, resets)


def _groups(ends: Int64s, dividers: Int64s) -> tuple[Int64s, Int64s]:
    """The last of each run of ends with no divider between them, and how many the run has."""
    last = np.flatnonzero(np.diff(np.searchsorted(dividers, ends), append=-1))
    return last, np.diff(last, prepend=-1)


def _after_each_pass(ends: Int64s, passes: Int64s) -> Int64s:
    """Updates with no backward pass between them, as of one optimizer a parameter, are one."""
    last, sizes = _groups(ends, passes)
    if len(last) < 2:
        return ends
    # Far more updates than usual mean that their passes are hidden, as they are in a CUDA graph.
    is_kept = np.repeat(sizes > 2 * _typical(sizes), sizes)
    is_kept[last] = True
    return ends[is_kept]


def _after_each_batch(ends: Int64s, passes: Int64s, fetches: Int64s) -> Int64s | None:
    """All the updates on one batch are one turn. None if the loader does not drive the loop."""
    last, sizes = _groups(ends, fetches)
    if len(last) < 2 or sizes.max() > _MOST_UPDATES_PER_BATCH:
        return None
    if _typical(_counts(fetches, ends[last])) > _typical(_counts(passes, ends[last])):
        return None
    return ends[last]


def _after_each_cycle(ends: Int64s, passes: Int64s, numbers: Int64s, earlier: int) -> Int64s:
    """Models that take turns show as a cycle in the number of nodes made for each update."""
    made = np.diff(numbers[np.maximum(np.searchsorted(passes, ends) - 1, 0)])
    for period in range(1, _MOST_MODELS + 1):
        if len(ends) >= _FEWEST_TURNS * period and (made[period:] == made[:-period]).all():
            return ends[(period - 1 - earlier) % period :: period]
    return ends


def _with_skipped_updates(ends: Int64s, passes: Int64s, fetches: Int64s, resets: Int64s) -> Int64s:
    """A gradient scaler skips an update that overflowed, which leaves several turns in one."""
    counts, resetting = _counts(passes, ends), _counts(resets, ends)
    usual = _typical(counts)
    if not usual or len(ends) < _FEWEST_TURNS:
        return ends
    turns, rest = np.divmod(counts, usual)
    # Passes whose gradients are not reset between them are accumulated into one update.
    is_joined = (turns > 1) & (rest == 0) & (resetting >= turns * _typical(resetting))
    following = np.searchsorted(passes, ends)
    lead_ns = _typical(passes[np.minimum(following[:-1], len(passes) - 1)] - ends[:-1])
    added = []
    for at in np.flatnonzero(is_joined).tolist():
        for first in range(following[at] - counts[at] + usual, following[at], usual):
            # A turn begins with its batch, or else as long before its backward pass as most do.
            earliest, latest = passes[first - 1], passes[first]
            fetched = fetches[slice(*np.searchsorted(fetches, [earliest, latest]))]
            added.append(fetched[0] if len(fetched) else max(latest - lead_ns, earliest + 1))
    return np.union1d(ends, np.array(added, np.int64))


def _counts(times: Int64s, ends: Int64s) -> Int64s:
    """How many of these sorted times fall in each turn."""
    return np.diff(np.searchsorted(times, ends), prepend=0)


def _typical(values: Int64s) -> int:
    return int(np.sort(values)[(len(values) - 1) // 2])
