"""What the events of a Chrome trace mean."""

import json
from decimal import ROUND_HALF_EVEN, Decimal, localcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickline
from support.traces import (
    complete,
    events_of,
    exported,
    kernel_event,
    launch_event,
    note_counts,
    rows_by_name,
    spans_of,
)


def edge(phase, ts, name=None, tid=1, **more):
    return {"ph": phase, "pid": 1, "tid": tid, "ts": ts} | ({"name": name} if name else {}) | more


@pytest.mark.parametrize(
    ("text", "nanoseconds"),
    [
        ("1700000000000000.123", 1_700_000_000_000_000_123),
        ("1.69e+15", 1_690_000_000_000_000_000),
        ('"12.5"', 12_500),
        ("-75000", -75_000_000),
        ("0.0005", 0),
        ("0.0015", 2),
        ("0.00050000000000000000001", 1),
        ("-0.0025", -2),
        ("1e-400", 0),
        ("0e999999999999", 0),
    ],
)
def test_times_are_exact_and_halves_round_to_even(load, text, nanoseconds):
    assert spans_of(load(f'[{{"ph":"X","name":"a","ts":{text},"dur":1}}]')) == [
        ("a", nanoseconds, 1000)
    ]


def test_any_decimal_agrees_with_exact_arithmetic(load):
    numbers = st.from_regex(
        r"-?(0|[1-9][0-9]{0,11})(\.[0-9]{1,12})?([eE](-[0-9]|\+?[0-3]))?", fullmatch=True
    )

    @given(st.lists(numbers, min_size=1))
    def check(texts):
        events = ",".join(f'{{"ph":"X","ts":{text},"dur":0}}' for text in texts)
        with localcontext(prec=60, rounding=ROUND_HALF_EVEN):
            expected = sorted(int((Decimal(text) * 1000).to_integral_value()) for text in texts)
        assert [start for _, start, _ in spans_of(load(f"[{events}]"))] == expected

    check()


def test_any_json_argument_comes_back_as_written(load, tmp_path):
    leaves = st.none() | st.booleans() | st.integers() | st.text()
    leaves |= st.floats(allow_nan=False, allow_infinity=False)
    values = st.recursive(
        leaves, lambda x: st.lists(x) | st.dictionaries(st.text(), x), max_leaves=8
    )

    @given(st.text(), values, st.booleans(), st.sampled_from([None, 2]))
    def check(name, value, ascii_only, indent):
        trace = load(
            json.dumps([complete(name, 0, 1, v=value)], ensure_ascii=ascii_only, indent=indent)
        )
        (event,) = events_of(exported(trace, tmp_path / "out.json"), "X")
        assert (event["name"], event["args"], trace.notes) == (name, {"v": value}, [])

    check()


def test_an_end_closes_the_latest_begin_in_time_order(load):
    events = [edge("E", 9), edge("B", 2, "inner"), edge("B", 1, "outer"), edge("E", 5, "wrong")]
    assert spans_of(load(events)) == [("outer", 1000, 8000), ("inner", 2000, 3000)]


def test_unpaired_begins_and_ends_are_counted_and_stay_on_their_track(load):
    trace = load([edge("E", 0), edge("B", 1, "open"), edge("E", 2, tid=2), complete("a", 0, 1)])
    assert len(trace) == 1
    assert note_counts(trace) == {"unmatched_end": 2, "unmatched_begin": 1}


def test_of_two_equal_spans_the_earlier_in_the_file_is_the_parent(load):
    rows = rows_by_name(
        tickline.summarize(load([edge("B", 0, "a"), complete("b", 0, 5), edge("E", 5)]))
    )
    assert (rows["a"]["self_ns"], rows["b"]["self_ns"]) == (0, 5000)


def test_a_pair_keeps_the_arguments_and_thread_time_of_both_ends(load, tmp_path):
    trace = load(
        [edge("B", 0, "a", tts=10, args={"x": 1, "y": 1}), edge("E", 5, tts=12, args={"y": 2})]
    )
    (event,) = events_of(exported(trace, tmp_path / "out.json"), "X")
    assert (event["args"], event["tdur"]) == ({"x": 1, "y": 2}, 2)


def test_each_kind_of_unusable_event_is_counted(load):
    no_duration = {"ph": "X", "name": "a", "ts": 1}
    bad_times = [complete("a", ts, 1) for ts in ("soon", None, 1e30, float("nan"))]
    counter = edge("C", 0, "c", args={"value": "many"})
    trace = load(
        [
            {},
            7,
            no_duration,
            complete("a", 1, -1),
            *bad_times,
            counter,
            complete("ok", 0, 0) | {"args": [1]},
        ]
    )
    assert spans_of(trace) == [("ok", 0, 0)]
    expected = {"no_phase": 2, "bad_duration": 2, "bad_time": 4, "bad_counter": 1, "non_finite": 1}
    assert note_counts(trace) == expected | {"bad_args": 1}


def test_an_id_is_the_same_quoted_or_not_and_a_missing_one_is_its_own(load):
    unplaced = {"ph": "X", "name": "no ids", "ts": 1, "dur": 1}
    events = [complete("outer", 0, 10, pid="7", tid=8), complete("inner", 1, 2, pid=7.0, tid="8")]
    trace = load([*events, complete("named", 1, 5, pid="main", tid="io"), unplaced])
    rows = rows_by_name(tickline.summarize(trace))
    assert {name: row["self_ns"] for name, row in rows.items()} == {
        "outer": 8000,
        "inner": 2000,
        "named": 5000,
        "no ids": 1000,
    }


@pytest.mark.parametrize("correlation", ["5", "0xbeef", 2**64 - 1])
def test_a_correlation_id_need_not_be_a_small_number(load, correlation):
    other = 5 if correlation == "5" else correlation
    trace = load([launch_event(0, correlation), kernel_event(5, 1, other), kernel_event(7, 1, "x")])
    (queue,) = tickline.queue_depth(trace).queues
    assert (queue.tasks, queue.matched) == (2, 1)


def test_the_old_dialect_has_the_same_answers_as_the_new(load):
    def answers(operator, runtime, kernel, copy, tid):
        trace = load(
            [
                complete("aten::mm", 0, 10, operator),
                launch_event(1, 1, cat=runtime),
                kernel_event(5, 4, 1, cat=kernel) | {"tid": tid},
                kernel_event(20, 2, 2, "Memcpy DtoH (Device -> Pinned)", copy, bytes=8)
                | {"tid": tid},
            ]
        )
        return [
            f(trace).to_dict() for f in (tickline.summarize, tickline.queue_depth, tickline.copies)
        ]

    old = answers("Operator", "Runtime", "Kernel", "Memcpy", "stream 7")
    assert old == answers("cpu_op", "cuda_runtime", "kernel", "gpu_memcpy", 7)
    assert old[1]["operators"][0] == {"name": "aten::mm", "tasks": 1, "device_ns": 4000}


def test_rocm_copies_take_their_size_from_the_launch_call_once(load):
    trace = load(
        [
            launch_event(0, 1, "hipMemcpyWithStream", size="2560", stream="0x0"),
            kernel_event(2, 1, 1, "Memcpy HtoD (Host -> Device)", "gpu_memcpy"),
            kernel_event(4, 1, 1, "Memcpy HtoD (Host -> Device)", "gpu_memcpy"),
            launch_event(6, 2, "hipMemcpyAsync", size="999"),
            kernel_event(8, 1, 2, "Memcpy DtoH (Device -> Host)", "gpu_memcpy", bytes=16),
        ]
    )
    assert {c.kind: c.bytes for c in tickline.copies(trace).copies} == {"HtoD": 2560, "DtoH": 16}
    assert note_counts(trace) == {"size_from_launch": 2}


def test_mtia_has_its_device_in_the_pid_and_its_direction_in_an_argument(load):
    def on_device(name, ts, **args):
        return complete(name, ts, 1, "mtia_ccp_events", 17, 3, stream=101, **args)

    copy = on_device("dma_request", 2, direction="DEVICE_TO_HOST", size=1024, correlation=1)
    trace = load([launch_event(0, 1, cat="mtia_runtime"), copy, on_device("event_wait", 5)])
    (queue,), (total,) = tickline.queue_depth(trace).queues, tickline.copies(trace).copies
    assert (queue.device, queue.stream, queue.tasks, queue.matched) == (17, 101, 1, 1)
    assert (total.kind, total.bytes) == ("DtoH", 1024)


def test_a_device_annotation_is_drawn_but_each_kernel_counts_once(load, tmp_path):
    trace = load(
        [
            complete("outer", 0, 50, "cpu_op"),
            complete("inner", 5, 40, "cpu_op"),
            *(launch_event(10 * n, n) for n in (1, 2)),
            *(kernel_event(70 + 40 * n, 30, n) for n in (1, 2)),
            complete("block", 100, 100, "gpu_user_annotation", 0, 7),
        ]
    )
    summary = tickline.summarize(trace)
    rows = rows_by_name(summary)
    assert "block" not in rows
    assert [rows[name]["device_ns"] for name in ("outer", "inner", "kernel")] == [60_000] * 3
    assert [rows[name]["self_device_ns"] for name in ("outer", "inner")] == [0, 60_000]
    assert "Self CUDA time total: 60.000us" in summary.table()
    assert "block" in [e["name"] for e in events_of(exported(trace, tmp_path / "out.json"), "X")]


def test_an_argument_of_a_users_span_is_never_taken_for_ours(load, tmp_path):
    args = {"bytes": 5, "device": "cuda", "correlation": 0.9, "queue": "q", "External id": 3}
    trace = load([complete("mine", 0, 1, "span", **args)])
    assert events_of(exported(trace, tmp_path / "out.json"), "X")[0]["args"] == args
    assert tickline.queue_depth(trace).queues == []


def test_events_that_no_analysis_reads_survive_an_export(load, tmp_path):
    request = {"cat": "net", "id": "0xa", "scope": "io", "args": {"url": "x"}}
    counter = edge("C", 3, "heap", args={"used": 1.5, "free": "2"})
    trace = load([edge("b", 1, "get", **request), edge("e", 4, "get", **request), counter])
    document = exported(trace, tmp_path / "out.json")
    (begin,), (end,) = events_of(document, "b"), events_of(document, "e")
    assert (begin["id"], begin["scope"], begin["args"], end["ts"]) == (
        end["id"],
        "io",
        {"url": "x"},
        4,
    )
    values = {event["name"]: event["args"]["value"] for event in events_of(document, "C")}
    assert values == {"heap used": 1.5, "heap free": 2}
    assert note_counts(trace) == {"other_phase": 2, "empty": 1}


def test_metadata_and_the_base_time_may_follow_the_events(load, tmp_path):
    trace = load({"traceEvents": [complete("a", 1, 1)], "baseTimeNanoseconds": "5000", "job": [1]})
    assert dict(trace.metadata) == {"job": [1]}
    assert exported(trace, tmp_path / "out.json")["baseTimeNanoseconds"] == 5000


def test_totals_that_overflow_are_not_passed_off_as_right(load):
    assert "overflow" in note_counts(load([complete("a", 0, 3.9e15)] * 3))


def test_a_loaded_trace_converts_to_a_data_frame(load):
    pytest.importorskip("pandas")
    naming = {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "main"}}
    frame = load([complete("a", 1, 2, "io", size=3), naming]).to_pandas()
    (row,) = frame[["name", "category", "track", "duration_ns", "args"]].itertuples(index=False)
    assert tuple(row) == ("a", "io", "main", 2000, {"size": 3})
