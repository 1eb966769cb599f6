"""Which B an E closes."""

import gzip
import json
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

import tickline
from support.traces import note_counts, spans_of, write_trace


def edges(*given):
    """One event each microsecond, from its phase and its name, which may be None."""
    return [
        {"ph": phase, "pid": 1, "tid": 1, "ts": time} | ({} if name is None else {"name": name})
        for time, (phase, name) in enumerate(given)
    ]


def test_an_end_closes_the_begin_of_its_name(load):
    trace = load(edges(("B", "send"), ("B", "add"), ("E", "send"), ("E", "add")))
    assert spans_of(trace) == [("send", 0, 2000), ("add", 1000, 2000)]


def test_an_end_with_no_begin_of_its_name_closes_the_latest(load):
    trace = load(edges(("B", "outer"), ("B", "inner"), ("E", "other"), ("E", None)))
    assert spans_of(trace) == [("outer", 0, 3000), ("inner", 1000, 1000)]


@given(st.lists(st.tuples(st.sampled_from("BE"), st.sampled_from(["a", "b", "c", "", None]))))
def test_any_sequence_pairs_as_a_plain_search_would(tmp_path_factory, sequence):
    opened, expected, unopened = [], [], 0
    for time, (phase, name) in enumerate(sequence):
        if phase == "B":
            opened.append((name or "", time))
        elif not opened:
            unopened += 1
        else:
            alike = [begin for begin in opened if name and begin[0] == name]
            opened.remove(begin := (alike or opened)[-1])
            expected.append((begin[0], 1000 * begin[1], 1000 * (time - begin[1])))

    path = tmp_path_factory.getbasetemp() / "edges.json"
    trace = tickline.load(write_trace(path, edges(*sequence)))
    assert sorted(spans_of(trace)) == sorted(expected)
    counts = Counter(note_counts(trace))
    assert (counts["unmatched_begin"], counts["unmatched_end"]) == (len(opened), unopened)


def test_real_pairs_that_cross(device_traces):
    path = device_traces / "ibm-aiu.json.gz"
    expected = Counter()
    for event in json.loads(gzip.decompress(path.read_bytes())):
        if sign := {"B": -1, "E": 1}.get(event["ph"]):
            expected[event["name"]] += sign * round(event["ts"] * 1000)
    trace, totals = tickline.load(path), Counter()
    for name, _, duration in spans_of(trace):
        totals[name] += duration
    assert totals.keys() == expected.keys()
    assert all(abs(totals[name] - expected[name]) <= 8 for name in totals)  # floats round
    assert note_counts(trace).keys() == {"device_work_unrecognised"}
