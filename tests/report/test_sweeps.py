"""The kernels that find a span by time, against a count of each nanosecond."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tickline import _kernels

_INTERVALS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30), st.integers(0, 12)))


def columns(intervals):
    track, start, length = np.array(intervals, np.int64).reshape(-1, 3).T.copy()
    return start, length, track.astype(np.int32)


@given(_INTERVALS, _INTERVALS)
def test_windows_in_any_order_are_charged_to_the_innermost_spans(spans, windows):
    spans.sort(key=lambda span: (span[0], span[1], -span[2]))
    owner = {
        (track, time): row
        for row, (track, start, length) in enumerate(spans)
        for time in range(start, start + length)
    }
    owners = [owner.get((on, at + n)) for on, at, length in windows for n in range(length)]
    table = *columns(spans), np.zeros(len(spans), bool)
    since, length, on = columns(windows)

    charged = _kernels.charge(*table, on, since, since + length)
    assert charged.tolist() == [owners.count(row) for row in range(len(spans))]
    found = _kernels.innermost_at(*table, on, since)
    assert found.tolist() == [owner.get(window[:2], -1) for window in windows]
