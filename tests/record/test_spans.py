import contextlib
import copy
import gc
import pickle
import sys
import time
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickline
from support.recording import counts, mark, on_thread, python, record, run_script, spans
from support.traces import note_counts, rows_by_name
from tickline import span


@pytest.mark.parametrize("clock", ["monotonic", ""])
def test_a_duration_lies_between_monotonic_readings_inside_and_outside_it(tmp_path, clock):
    source = """
        import time, tickline
        with tickline.profile() as profile:
            before = time.monotonic_ns()
            with tickline.span("sleep"):
                first = time.monotonic_ns()
                time.sleep(0.05)
                last = time.monotonic_ns()
            after = time.monotonic_ns()
        [row] = profile.key_averages()
        print(last - first, row.total_ns, after - before, tickline._recorder.uses_cycle_counter())
    """
    *times, uses_cycles = run_script(tmp_path, source, env={"TICKLINE_CLOCK": clock}).stdout.split()
    inside, measured, outside = map(int, times)
    assert inside - 1000 <= measured <= outside + 1000
    assert not clock or uses_cycles == "False"


def test_nested_spans_nest_and_their_self_times_add_up():
    with tickline.profile() as profile, span("outer"):
        mark("inner", 3)
    outer, *inner = spans(profile.trace)
    assert all(outer["start_ns"] <= s["start_ns"] <= s["end_ns"] <= outer["end_ns"] for s in inner)
    rows = rows_by_name(profile.key_averages())
    assert {name: row["count"] for name, row in rows.items()} == {"outer": 1, "inner": 3}
    assert rows["outer"]["self_ns"] + rows["inner"]["self_ns"] == rows["outer"]["total_ns"]
    assert profile.trace.notes == []


@given(st.lists(st.tuples(st.booleans(), st.sampled_from("abc")), max_size=40))
def test_any_order_of_begins_and_ends_pairs_by_name(steps):
    open_count, began, strays = dict.fromkeys("abc", 0), dict.fromkeys("abc", 0), 0
    with tickline.profile() as profile:
        for is_begin, name in steps:
            if is_begin:
                span(name).__enter__()
                open_count[name] += 1
                began[name] += 1
            else:
                span(name).__exit__(None, None, None)
                strays += open_count[name] == 0
                open_count[name] = max(open_count[name] - 1, 0)
    notes = note_counts(profile.trace)
    assert counts(profile.trace) == {name: count for name, count in began.items() if count}
    assert notes.get("clipped_spans", 0) == sum(open_count.values())
    assert notes.get("unmatched_ends", 0) == strays


def test_an_end_from_before_the_profile_closes_no_other_span():
    early = span("early").__enter__()
    with tickline.profile() as profile, span("outer"):
        early.__exit__(None, None, None)
        mark("after")
    outer, after = spans(profile.trace)
    assert outer["end_ns"] >= after["end_ns"]
    assert note_counts(profile.trace) == {"unmatched_ends": 1}


def test_a_span_open_at_stop_is_clipped_there_and_marked():
    profile = tickline.profile()
    began = time.perf_counter_ns()
    profile.start()
    with span("open"):
        mark("closed")
        time.sleep(0.01)
        profile.stop()
        longest = time.perf_counter_ns() - began
        time.sleep(0.01)
    still_open, closed = spans(profile.trace)
    assert (still_open["clipped"], closed["clipped"]) == (True, False)
    assert 9_900_000 <= still_open["duration_ns"] <= longest
    assert "clipped" in profile.key_averages().table()


def test_an_exception_ends_the_span_and_is_not_swallowed():
    with tickline.profile() as profile, pytest.raises(KeyError), span("failing"):
        raise KeyError
    assert [(s["name"], s["clipped"]) for s in spans(profile.trace)] == [("failing", False)]


def test_one_span_object_can_be_nested_shared_and_used_in_later_profiles():
    shared = span("shared", size=1)

    def work():
        with shared, shared:
            pass

    for _ in range(2):
        assert counts(record(lambda: (work(), on_thread(work)))) == {"shared": 4}


def test_spans_work_with_exit_stack_pickle_and_deepcopy():
    def work():
        with contextlib.ExitStack() as stack:
            stack.enter_context(pickle.loads(pickle.dumps(span("pickled", size=1))))
            stack.enter_context(copy.deepcopy(span("copied")))

    assert [(s["name"], s["args"]) for s in spans(record(work))] == [
        ("pickled", {"size": 1}),
        ("copied", {}),
    ]


def test_record_function_gives_itself_and_takes_torchs_keywords():
    with tickline.profile() as profile:
        scope = tickline.record_function(name="scope", args="batch 3")
        with scope as entered:
            assert entered is scope
            assert entered.name == "scope"
    assert spans(profile.trace)[0]["args"] == {"args": "batch 3"}


def test_names_built_in_a_loop_are_all_kept_apart():
    names = [f"request {number}" for number in range(20_000)]
    trace = record(lambda: [mark(f"request {number % 20_000}") for number in range(40_000)])
    assert counts(trace) == dict.fromkeys(names, 2)


def test_the_cache_of_spans_lets_go_of_old_names():
    name = "".join(["short", "-lived"])
    references = sys.getrefcount(name)
    mark(name)
    for number in range(100_000):
        mark(f"request {number}")
    assert sys.getrefcount(name) == references


def test_a_span_evicted_from_the_cache_while_open_still_ends():
    def work():
        with span("outer"):
            for number in range(50_000):
                span(f"unused {number}")

    trace = record(work)
    assert (counts(trace), trace.notes) == ({"outer": 1}, [])


@pytest.mark.parametrize("recording", [True, False])
def test_no_argument_is_kept_alive(recording):
    class Payload:
        pass

    with tickline.profile() if recording else contextlib.nullcontext():
        payload = Payload()
        watcher = weakref.ref(payload)
        with span("holding", direct=payload, nested=[payload]):
            tickline.instant("mark", payload=payload)
            del payload
            gc.collect()
            assert watcher() is None


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: span(), "takes only a name"),
        (lambda: span(3), "needs a str for a name"),
        (lambda: span(name="a"), "takes only a name"),
        (lambda: tickline.record_function(None), "needs a str"),
        (lambda: tickline.record_function("a", name="b"), "takes `name` and `args`"),
        (lambda: tickline.instant(b"a"), "needs a str"),
        (lambda: tickline.counter("a", "1"), "needs a number"),
        (lambda: tickline.counter("a"), "needs a number"),
        (lambda: tickline.enqueue(1), "needs a str"),
        (lambda: tickline.dequeue("ticket"), "needs a ticket"),
        (lambda: tickline.memcpy("host to host", 1), "one word"),
        (lambda: tickline.memcpy("HtoH", -1), "must be a size"),
    ],
)
def test_misuse_is_refused_even_when_nothing_records(call, complaint):
    with pytest.raises((TypeError, tickline.TicklineError), match=complaint):
        call()


def test_marking_and_profiling_load_neither_numpy_nor_torch():
    source = (
        "import sys, tickline\n"
        "with tickline.profile(), tickline.span('a', b=[1]): tickline.span(lambda: 0)()\n"
        "print([name for name in ('numpy', 'torch', 'rich') if name in sys.modules])"
    )
    result = python("-c", source)
    assert (result.stdout, result.stderr) == ("[]\n", "")
