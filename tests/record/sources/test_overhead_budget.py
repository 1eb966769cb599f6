"""Functions that are muted to keep to `max_overhead`, and all that stays exact beside them."""

import contextlib
import multiprocessing
import random
import sys
import threading
import time

import pytest

import tickline
from support.recording import counts, python, record, spans, without_collections, write_script
from support.traces import note_counts

CALLS = 200_000  # so many that tracing them costs far over the budget on any machine


def tiny():
    pass


def other_tiny():
    pass


def rare():
    time.sleep(0.001)


def batch(function=tiny):
    with tickline.span("marked"):
        for _ in range(CALLS // 20):
            function()
    rare()


def batches(function=tiny):
    for _ in range(20):
        batch(function)


def budgeted(work, **options):
    return record(work, **{"calls": "own", "max_overhead": 0.02} | options)


def bare(names):
    return {name.partition(" (")[0] for name in names}


def counts_of(trace):
    return {name.partition(" (")[0]: n for name, n in without_collections(counts(trace)).items()}


def muted_in(trace):
    return bare(trace.metadata.get("muted_calls", ()))


def test_a_hot_function_is_muted_and_all_else_stays_exact():
    trace = budgeted(batches)
    found = counts_of(trace)
    assert 0 < found.pop("tiny") < CALLS / 2
    assert found == {"batches": 1, "batch": 20, "rare": 20, "marked": 20}
    assert muted_in(trace) == {"tiny"}
    (note,) = (note for note in trace.notes if note.code == "calls_muted")
    assert "tiny (" in note.message
    assert ("overhead_out_of_reach" in note_counts(trace)) == (sys.version_info < (3, 12))
    rows = tickline.summarize(trace)
    assert sum(row.self_ns for row in rows) == max(row.total_ns for row in rows)


def test_a_program_within_its_budget_loses_nothing():
    trace = budgeted(lambda: [(rare(), tiny()) for _ in range(50)])
    assert (counts_of(trace)["tiny"], muted_in(trace)) == (50, set())


def test_the_next_profile_starts_afresh():
    budgeted(batches)
    assert counts_of(record(batches, calls="own"))["tiny"] == CALLS
    assert counts_of(budgeted(lambda: [tiny() for _ in range(9)]))["tiny"] == 9


def test_it_adapts_when_the_program_moves_on():
    def later_phase():
        for _ in range(7):
            tiny()

    def work():
        batches()
        batches(other_tiny)
        time.sleep(1)
        later_phase()

    trace = budgeted(work)
    assert muted_in(trace) == {"tiny", "other_tiny"}
    (phase,) = (row for row in spans(trace) if "later_phase" in row["name"])
    inside = [row for row in spans(trace) if row["start_ns"] > phase["start_ns"]]
    assert sum(row["name"].startswith("tiny") for row in inside) == 7


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_recursion_is_muted_though_its_outermost_call_is_still_open():
    def work():
        fibonacci(26)
        rare()

    trace = budgeted(work)
    assert counts_of(trace)["fibonacci"] < 200_000
    assert not any(row["clipped"] for row in spans(trace))


def numbers(count):
    yield from range(count)


def failing():
    raise ValueError


def walk(chance, depth, tally):
    """Calls that nest at random, with generators and exceptions among them."""
    for _ in range(chance.randint(1, 4)):
        choice = chance.random()
        if choice < 0.001:
            tally.append(None)
            landmark(chance, depth, tally)
        elif choice < 0.5 and depth:
            walk(chance, depth - 1, tally)
        elif choice < 0.7:
            sum(numbers(3))
        else:
            with contextlib.suppress(ValueError):
                failing()


def landmark(chance, depth, tally):
    with tickline.span("in landmark"):
        time.sleep(0.001)
        walk(chance, depth // 2, tally)


@pytest.mark.parametrize("seed", range(4))
def test_what_is_not_muted_keeps_its_count_and_its_place(seed):
    tally = []

    def wander(own_seed):
        chance = random.Random(own_seed)
        for _ in range(400):
            walk(chance, 9, tally)

    def work():
        threads = [threading.Thread(target=wander, args=(10 * seed + at,)) for at in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    trace = budgeted(work, max_overhead=0.01)
    assert "walk" in muted_in(trace)
    assert counts_of(trace)["landmark"] == len(tally) > 0
    rows = spans(trace)
    outer, inner = ([x for x in rows if x["name"].startswith(y)] for y in ("landmark", "in landm"))
    for tid in {row["tid"] for row in outer}:
        pairs = zip(*([x for x in y if x["tid"] == tid] for y in (outer, inner)), strict=True)
        assert all(a["start_ns"] <= b["start_ns"] and b["end_ns"] <= a["end_ns"] for a, b in pairs)
    assert not any(row["clipped"] for row in rows)


def test_what_a_child_mutes_is_listed_and_survives_an_export(tmp_path):
    def work():
        child = multiprocessing.get_context("fork").Process(target=batches)
        child.start()
        child.join()

    tickline.export(budgeted(work), tmp_path / "t.json")
    trace = tickline.load(tmp_path / "t.json")
    assert (muted_in(trace), counts_of(trace)["rare"]) == ({"tiny"}, 20)
    tickline.export([trace, trace], tmp_path / "merged.json")
    assert muted_in(tickline.load(tmp_path / "merged.json")) == {"tiny"}


@pytest.mark.parametrize("share", [0, 0.0, 2, 1.0, -0.1, "2%", float("nan"), True])
def test_a_budget_must_be_a_share(share):
    with pytest.raises(ValueError, match=r"such as 0\.02 for 2%"):
        tickline.profile(calls="own", max_overhead=share)


HOT = """
    def tiny():
        pass

    for _ in range(1_500_000):
        tiny()
"""


def test_run_has_a_budget_and_suggests_it_if_that_is_turned_off(tmp_path):
    run = "-m", "tickline", "run"
    script = write_script(tmp_path, HOT)
    plain = python(*run, "--max-overhead", "off", script).stderr
    assert "Tracing 1,500,001 calls added roughly" in plain
    assert "--max-overhead 2%" in plain
    limited = python(*run, "--tables", script).stderr
    assert "added roughly" not in limited
    assert any("tiny (" in line and "[partial]" in line for line in limited.splitlines())
    refused = python(*run, "--max-overhead", "0.02", script, check=False)
    assert (refused.returncode, "write it with its sign" in refused.stderr) == (2, True)
