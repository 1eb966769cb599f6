import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickline._analysis.intervals import overlaps_of, unsorted_union

INTERVALS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 8)), max_size=6)


def union(pairs):
    start, length = np.array(pairs, np.int64).reshape(-1, 2).T
    return unsorted_union(start, start + length)


def instants(intervals):
    return set(np.flatnonzero(intervals.covers(np.arange(40))).tolist())


@pytest.mark.parametrize("combine", [operator.or_, operator.and_, operator.sub])
@given(one=INTERVALS, other=INTERVALS)
def test_intervals_combine_as_the_sets_of_their_instants_do(combine, one, other):
    sets = (
        {time for start, length in x for time in range(start, start + length)} for x in (one, other)
    )
    expected, found = combine(*sets), combine(union(one), union(other))
    assert (instants(found), found.length) == (expected, len(expected))


@given(INTERVALS)
def test_overlaps_are_the_instants_that_several_intervals_cover(pairs):
    start, length = np.array(pairs, np.int64).reshape(-1, 2).T
    expected = {time for time in range(40) if ((start <= time) & (time < start + length)).sum() > 1}
    found = overlaps_of(start, start + length)
    assert (instants(found), found.length) == (expected, len(expected))
