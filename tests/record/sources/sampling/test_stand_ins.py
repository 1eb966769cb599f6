"""`tickline run` has a budget by default. On Python 3.11, samples then stand in for the hook."""

import sys

import numpy as np
import pytest

import tickline
from support.recording import spans
from support.samples import run_sampled
from tickline._io.capture import reader
from tickline._io.lanes import has_crossing_spans
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import timeline_of

HAS_HOOK = sys.version_info < (3, 12)
HOT = """
    import asyncio, os, sys, threading, time, tickline

    def tiny(): pass
    def hot():
        for _ in range(3_000_000): tiny()
"""
PHASES = f"""{HOT}
    def first(): time.sleep(0.3)
    def second(): time.sleep(0.15)
    def in_thread(): time.sleep(0.15)
    async def in_task(): time.sleep(0.15)
    def main():
        hot()
        with tickline.span("exact"):
            first()
        second()
        (thread := threading.Thread(target=in_thread, name="late")).start()
        thread.join()
        asyncio.run(in_task())
    main()
"""


def rows_of(trace):
    return {row.key.partition(" (")[0]: row for row in tickline.summarize(trace)}


def codes(trace):
    return {note.code for note in trace.notes}


@pytest.fixture(scope="module")
def phases(tmp_path_factory):
    return run_sampled(tmp_path_factory.mktemp("phases"), PHASES)[0]


@pytest.mark.parametrize(
    ("name", "seconds"), [("first", 0.3), ("second", 0.15), ("in_thread", 0.15), ("in_task", 0.15)]
)
def test_a_function_has_its_time_and_is_exact_unless_it_is_marked(phases, name, seconds):
    row = rows_of(phases)[name]
    assert row.self_ns > 0.6e9 * seconds
    assert row.is_partial if HAS_HOOK else (row.is_partial, row.count) == (False, 1)


def test_functions_keep_their_places_among_exact_spans(phases):
    rows = rows_of(phases)
    assert (rows["exact"].count, rows["exact"].is_partial) == (1, False)
    assert rows["first"].total_ns <= rows["exact"].total_ns
    assert rows["main"].total_ns > sum(rows[x].total_ns for x in ("hot", "exact", "second"))
    assert {x["track"] for x in spans(phases) if x["name"].startswith("in_thread")} == {"late"}
    assert codes(phases) - {"calls_muted"} == ({"calls_estimated"} if HAS_HOOK else set())


def test_the_table_gives_no_average_for_calls_that_were_not_counted(phases):
    (line,) = [x for x in tickline.summarize(phases).table().splitlines() if " first (" in x]
    assert (line.split()[-2:] in (["--", "0+"], ["--", "1+"])) == HAS_HOOK


def test_stand_ins_nest_with_spans_and_add_up_the_same_in_slices(tmp_path, monkeypatch):
    source = f"""{HOT}
    import random
    chance = random.Random(0)
    def spin(): sum(range(chance.randrange(3000)))
    def left(depth): step(depth)
    def right(depth):
        with tickline.span(f"span {{depth}}"): step(depth)
    def step(depth):
        for _ in range(chance.randrange(4) if depth < 6 else 0):
            chance.choice([left, right])(depth + 1)
            spin()
    hot()
    end = time.monotonic() + 1
    while time.monotonic() < end: step(0)
    """
    trace, _ = run_sampled(tmp_path, source, "--sample-hz", "2000")
    timeline = timeline_of(trace)
    # A traced call that is muted ends early, and may cross a span.
    is_kept = ~timeline.labels_of(Kind.CALL)[timeline.spans.label]
    is_kept[timeline.spans.extra(Extra.RESUMED).rows] = True
    assert not has_crossing_spans(timeline.replace(spans=timeline.spans.where(is_kept)))
    assert np.all(timeline.spans.duration >= 0)
    monkeypatch.setattr(reader, "EVENTS_PER_WINDOW", 20)
    assert tickline.summarize(tmp_path / "capture").to_dict() == tickline.summarize(trace).to_dict()


def test_a_join_waits_for_a_thread_whose_spans_end_only_at_the_next_sample(tmp_path):
    source = f"""{HOT}
    def in_thread(): time.sleep(0.2)
    hot()
    for _ in range(4):
        (thread := threading.Thread(target=in_thread)).start()
        thread.join()
    """
    trace, _ = run_sampled(tmp_path, source)
    prediction = tickline.what_if(trace, {"in_thread": 0})
    saved = prediction.baseline_ns - prediction.predicted_ns
    assert saved > 0.8 * rows_of(trace)["in_thread"].total_ns > 0


def test_a_short_program_with_few_calls_stays_exact(tmp_path):
    source = """
        import json, time
        def rest(): time.sleep(0.01)
        def add(): return sum([x for x in range(1000)])
        for _ in range(20): rest(), add()
    """
    rows = rows_of(trace := run_sampled(tmp_path, source)[0])
    assert (rows["rest"].count, rows["add"].count) == (20, 20)
    assert not codes(trace)


def test_without_a_budget_every_count_is_exact(tmp_path):
    source = "def tiny(): pass\nfor _ in range(500_000): tiny()"
    row = rows_of(run_sampled(tmp_path, source, "--max-overhead", "off")[0])["tiny"]
    assert (row.count, row.is_partial) == (500_000, False)


def test_a_loop_that_makes_no_call_does_not_keep_the_hook(tmp_path):
    source = """
        import sys
        for _ in range(30_000_000): pass
        assert sys.getprofile() is None and sys.gettrace() is None
    """
    run_sampled(tmp_path, source)


@pytest.mark.parametrize("ending", ["", "raise ImportError"])
def test_calls_are_traced_again_after_a_librarys_costly_import(tmp_path, ending):
    (tmp_path / "site-packages").mkdir()
    library = "import sys\nfor _ in range(2_000_000): (lambda: 0)()\nassert not sys.getprofile()\n"
    (tmp_path / "site-packages" / "large.py").write_text(library + ending)
    source = """
        import contextlib, os, sys, time
        sys.path.append(os.path.join(os.path.dirname(__file__), "site-packages"))
        with contextlib.suppress(ImportError):
            import large
        def brief(): pass
        for _ in range(5): brief()
    """
    trace, _ = run_sampled(tmp_path, source)
    rows = rows_of(trace)
    assert (rows["brief"].count, rows["brief"].is_partial) == (5, HAS_HOOK)
    assert (
        spans(trace, "import large")[0]["end_ns"] <= spans(trace, rows["brief"].key)[0]["start_ns"]
    )


def test_the_hook_comes_back_once_the_program_has_calmed_down(tmp_path):
    source = f"""{HOT}
    def brief(): pass
    def serve():
        while sys.version_info < (3, 12) and not sys.getprofile():
            threading.Event().wait(0.02)
        for _ in range(5): brief()
        time.sleep(0.1)
    hot()
    serve()
    time.sleep(0.3)
    """
    trace, _ = run_sampled(tmp_path, source)
    rows = rows_of(trace)
    assert (rows["brief"].count, rows["brief"].is_partial) == (5, HAS_HOOK)
    assert rows["<module>"].self_ns > 0.2e9
    assert not has_crossing_spans(timeline_of(trace))


def test_a_forked_child_has_a_budget_of_its_own(tmp_path):
    source = f"""{HOT}
    def in_child(): pass
    hot()
    if child := os.fork():
        os.waitpid(child, 0)
    else:
        for _ in range(5): in_child()
    """
    row = rows_of(run_sampled(tmp_path, source)[0])["in_child"]
    assert (row.count, row.is_partial) == (5, False)


def test_without_samples_the_hook_stays(tmp_path):
    trace, _ = run_sampled(
        tmp_path, f"{HOT}\n    def last(): pass\n    hot(); last()", "--sample-hz", "0"
    )
    assert (rows_of(trace)["last"].count, rows_of(trace)["last"].is_partial) == (1, False)
    assert ("overhead_out_of_reach" in codes(trace)) == HAS_HOOK
