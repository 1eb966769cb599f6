import datetime
import enum
import math
import pathlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickline
from support.recording import on_thread, record, spans
from support.traces import strict_json

AWKWARD = ['a"b', "C:\\new\\x.py", "line\nbreak\x10\x00", "数据 😀 عربى", "\u2028", ""]

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=8,
)


def recorded(value):
    def work():
        with tickline.span("a", value=value):
            pass

    return spans(record(work))[0]["args"]["value"]


def exported(trace, folder):
    tickline.export(trace, folder / "trace.json")
    return strict_json((folder / "trace.json").read_bytes())


@given(json_values)
def test_what_json_can_hold_comes_back_unchanged(value):
    assert repr(recorded(value)) == repr(value)


class Colour(enum.Enum):
    RED = 1


class Hostile:
    def __repr__(self):
        raise AssertionError("profiling must not call this")

    __str__ = __repr__


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([math.inf, -math.inf, math.nan], ["inf", "-inf", "nan"]),
        ("lone \udc80", "lone \\udc80"),
        ((1, 2), [1, 2]),
        ({1: 2, None: 3}, {"1": 2, "null": 3}),
        (np.float32(0.5), 0.5),
        (np.int8(3), 3),
        (np.True_, True),
        (np.zeros((2, 3)), "<ndarray float64 [2, 3]>"),
        (pathlib.Path("a/b"), "a/b"),
        (Colour.RED, "Colour.RED"),
        (datetime.date(2020, 1, 2), "2020-01-02"),
        (bytes(100), "<100 bytes>"),
        ([Hostile()], ["<Hostile>"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_values_get_a_stand_in(value, expected):
    assert recorded(value) == expected


def test_cycles_and_huge_containers_are_cut_short():
    cycle = []
    cycle.append(cycle)
    assert str(recorded(cycle)) == "[" * 8 + "'...'" + "]" * 8
    assert recorded(list(range(10**6))) == [*range(1024), "..."]


def test_a_long_string_is_kept_whole():
    assert recorded("x" * 5_000_000) == "x" * 5_000_000


@pytest.mark.parametrize("text", AWKWARD)
def test_any_text_survives_an_export_wherever_it_is_used(text, tmp_path):
    def work():
        with tickline.span(text, **{text: text}):
            tickline.instant(text, note=text)
            tickline.counter(text, 2)
        with tickline.dequeue(tickline.enqueue(text), text):
            pass

    with tickline.profile() as profile:
        profile.add_metadata(text, text)
        on_thread(work, name=text or "unnamed")
    document = exported(profile.trace, tmp_path)
    by_category = {event.get("cat"): event for event in document["traceEvents"]}
    for category in ("span", "instant", "counter", "queue_task", "queue_enqueue"):
        assert by_category[category]["name"] == text
    assert by_category["span"]["args"] == {text: text}
    assert by_category["instant"]["args"] == {"note": text}
    assert document[text] == text
    names = [e["args"]["name"] for e in document["traceEvents"] if e["name"] == "thread_name"]
    assert (text or "unnamed") in names


def test_lone_surrogates_are_spelt_out_and_stay_distinct(tmp_path):
    def work():
        for name in ("a\ud800", "a\udfff"):
            with tickline.span(name):
                pass

    with tickline.profile() as profile:
        profile.add_metadata("key\ud800", "value\ud800")
        on_thread(work, name="thread\ud800")
    document = exported(profile.trace, tmp_path)
    names = [event["name"] for event in document["traceEvents"] if event["ph"] == "X"]
    assert names == ["a\\ud800", "a\\udfff"]
    assert document["key\\ud800"] == "value\\ud800"
    assert spans(profile.trace)[0]["track"] == "thread\\ud800"


def test_a_recording_with_everything_in_it_loads_whole_in_perfetto(perfetto, tmp_path):
    def consume(ticket):
        with tickline.dequeue(ticket, "consume"), tickline.memcpy("HtoH", nbytes=200):
            pass

    with tickline.profile() as profile:
        first = tickline.span("first", loss=math.nan, after=1).__enter__()
        with tickline.span("crosses first"):
            first.__exit__(None, None, None)
        for value in (1.5, math.nan, math.inf, np.float32(3)):
            tickline.counter("tokens", value)
        on_thread(consume, tickline.enqueue("jobs"))
    profile.export_chrome_trace(tmp_path / "trace.json.gz")
    slices, arrows, counters, arguments = perfetto(
        tmp_path / "trace.json.gz",
        "SELECT name, dur FROM slice WHERE category IN ('span', 'queue_task', 'host_memcpy')",
        "SELECT a.name AS launch, b.name AS task FROM flow"
        " JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in",
        "SELECT name, value FROM counter JOIN counter_track t ON t.id = track_id ORDER BY ts",
        "SELECT key, display_value FROM args"
        " WHERE key IN ('args.loss', 'args.after', 'args.bytes')",
    )
    ours = {span["name"]: span["duration_ns"] for span in spans(profile.trace)}
    assert {row["name"]: row["dur"] for row in slices} == ours
    assert arrows == [{"launch": "jobs", "task": "consume"}]
    assert [(row["name"].split()[0], row["value"]) for row in counters] == [
        ("tokens", 1.5),
        ("tokens", 3),
        ("jobs", 1),
        ("jobs", 0),
    ]
    assert sorted(row["display_value"] for row in arguments) == ["1", "200", "nan"]
