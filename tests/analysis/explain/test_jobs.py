"""Findings about several ranks, and about captures that are unfinished or too large to hold."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

import tickline
from support.recording import write_script
from support.traces import complete, write_trace
from tickline._analysis.explain.hangs import Collective, Position, hang

# Each rank stands in for gloo with a span of its name, on a thread of its own.
RANK = """
    import os, sys, threading, time, tickline
    def wait(seconds):
        if seconds: print(flush=True)
        time.sleep(seconds)
    def all_reduce(name, seconds):
        thread = threading.Thread(target=tickline.span(name)(wait), args=[seconds])
        thread.start()
        thread.join()
    def save_checkpoint():
        print(flush=True)
        time.sleep(600)
    def train(last):
        all_reduce("gloo:all_reduce", 0)
        if last == "absent":
            save_checkpoint()
        all_reduce(last, 600)
    train(sys.argv[1])
"""


def write_ranks(folder, augment_us):
    """Steps of 100 ms. Rank 0 has a slow first step, for which the others wait."""
    for rank, augment in enumerate(augment_us):
        events, start = [], 0
        for step in range(8):
            length = 3_000_000 if step == 0 else 100_000
            work = 2_900_000 if (step, rank) == (0, 0) else 40_000 + augment
            events += [
                complete(f"ProfilerStep#{step}", start, length, "user_annotation"),
                complete("compute", start, work - augment),
                complete("augment", start + work - augment, augment),
                complete("gloo:all_reduce", start + work, length - work, "user_annotation", tid=2),
            ]
            start += length
        info = {"distributedInfo": {"rank": rank}, "baseTimeNanoseconds": 10**18}
        write_trace(folder / f"{rank}.json", events, **info)
    return folder


@pytest.mark.parametrize("merged", [False, True])
def test_the_straggler_is_the_rank_that_is_slow_in_steady_steps_and_its_victims_are_not_blamed(
    tmp_path, merged
):
    folder = write_ranks(tmp_path, [1000, 55_000, 1000])
    job = tickline.load(folder) if merged else folder
    first, last = tickline.explain(job).findings
    assert (first.code, first.rank, first.names, last.code) == (
        "straggler",
        1,
        ["augment"],
        "hotspot",
    )
    assert first.saving_ns == 7 * 54_000_000
    assert tickline.steps(job).straggler.rank == 1


def test_equal_ranks_that_all_wait_have_exposed_communication_and_no_straggler(tmp_path):
    first, _ = tickline.explain(write_ranks(tmp_path, [1000, 1200])).findings
    assert (first.code, first.rank) == ("exposed_communication", None)


@contextlib.contextmanager
def ranks_that_end_in(folder, lasts):
    script, processes = write_script(folder, RANK), []
    command = [sys.executable, "-m", "tickline", "run", "--capture-dir", folder / "capture", script]
    try:
        for rank, last in enumerate(lasts):
            env = {**os.environ, "RANK": str(rank), "WORLD_SIZE": str(len(lasts))}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            processes.append(subprocess.Popen([*command, last], env=env, **pipes))
        for process in processes:
            process.stdout.readline()
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGTERM)
            process.communicate()


def once_still(capture, collectives):
    """Waits until the ranks have been in these collectives for longer than a hang takes."""
    time.sleep(1.1)  # a place's time counts from the main thread's last event, which is earlier
    deadline, expected = time.monotonic() + 60, dict(enumerate(collectives))
    while True:
        explanation = tickline.explain(capture)
        places = [place for place in explanation.places if place.for_ns > 1.2e9]
        if {rank: place.collective for place in places for rank in place.ranks} == expected:
            return explanation
        assert time.monotonic() < deadline, explanation
        time.sleep(0.2)


@pytest.mark.parametrize("odd", ["absent", "gloo:barrier"])
def test_a_hang_names_the_rank_that_did_not_enter_while_it_lives_and_after_it_is_killed(
    tmp_path, odd
):
    with ranks_that_end_in(tmp_path, ["gloo:all_reduce", odd, "gloo:all_reduce"]):
        elsewhere = None if odd == "absent" else odd
        live = once_still(tmp_path / "capture", ["gloo:all_reduce", elsewhere, "gloo:all_reduce"])
    for explanation in (live, tickline.explain(tmp_path / "capture")):
        first = explanation.findings[0]
        assert (first.code, first.rank) == ("hang", 1)
        assert first.message.startswith("Rank 1 did not enter gloo:all_reduce, in which ranks 0, 2")
        waiting, absent = explanation.places
        assert (waiting.ranks, waiting.collective, absent.ranks) == ([0, 2], "gloo:all_reduce", [1])
        assert waiting.for_ns > 10**9
        assert odd != "absent" or first.names[0].startswith("save_checkpoint")


@pytest.mark.parametrize("late", [0, 2])
def test_a_rank_that_entered_late_still_counts_towards_the_majority(late):
    def position(rank, name):
        since = 10**9 * (rank == late)
        last = Collective(name, since, 0, is_open=True)
        return Position((), since, 15 * 10**8, last, None, 10**9, True, False, [])

    names = "gloo:all_reduce", "gloo:barrier", "gloo:all_reduce"
    (found,) = hang({rank: position(rank, name) for rank, name in enumerate(names)}, False)
    assert found.message.startswith("Rank 1 did not enter gloo:all_reduce, in which ranks 0, 2")


def test_no_rank_is_blamed_if_all_are_in_the_same_collective(tmp_path):
    with ranks_that_end_in(tmp_path, ["gloo:all_reduce"] * 2):
        once_still(tmp_path / "capture", ["gloo:all_reduce"] * 2)
    explanation = tickline.explain(tmp_path / "capture")
    assert "hang" not in [finding.code for finding in explanation.findings]
    assert [place.ranks for place in explanation.places] == [[0, 1]]


def hang_message(folder, waits, *, timed_out):
    """Each rank has the name and the start of a collective that lasts to the end, or None."""
    notes = {"version": 1, "notes": [{"code": "still_recording", "count": 1, "message": "live"}]}
    still_open = {"tickline.clipped": True}
    for rank, wait in enumerate(waits):
        events = [complete("train", 0, 2_000_000, **still_open)]
        if wait:
            args = {} if timed_out else still_open
            events.append(complete(*wait, 2_000_000 - wait[1], "user_annotation", **args))
        info = {"distributedInfo": {"rank": rank}, "baseTimeNanoseconds": 10**18}
        write_trace(folder / f"{rank}.json", events, tickline=notes, **info)
    return tickline.explain(folder).findings[0].message


@pytest.mark.parametrize("timed_out", [False, True])
def test_a_rank_that_came_late_waits_too(tmp_path, timed_out):
    waits = [("gloo:barrier", 0), None, ("gloo:barrier", 1_900_000)]
    assert hang_message(tmp_path, waits, timed_out=timed_out).startswith(
        "Rank 1 did not enter gloo:barrier, in which ranks 0, 2 waited for up to 2s."
    )


def test_a_rank_that_left_another_collective_is_not_said_to_have_waited_in_this_one(tmp_path):
    waits = [("gloo:barrier", 0), None, ("gloo:all_reduce", 1_900_000)]
    assert hang_message(tmp_path, waits, timed_out=True).startswith(
        "Rank 1 did not enter gloo:barrier, in which rank 0 waited for 2s."
    )


def explain_killed(folder, *launches):
    """Each rank has the (kind, group's ranks) of its launches, and perhaps further arguments."""
    notes = {"version": 1, "notes": [{"code": "incomplete", "count": 1, "message": "killed"}]}
    for rank, own in enumerate(launches):
        events = [complete("train", 0, 1000)]
        for at, (kind, ranks, *more) in enumerate(own):
            stated = {"Collective name": kind, "Process Group Ranks": str(ranks)}
            stated |= {"Group size": len(ranks), **dict(more)}
            events.append(complete("record_param_comms", 10 * at + 1, 8, "cpu_op", **stated))
            events.append(complete(f"nccl:{kind}", 10 * at + 2, 4, "user_annotation"))
        info = {"rank": rank, "world_size": len(launches)}
        write_trace(folder / f"{rank}.json", events, distributedInfo=info, tickline=notes)
    return [finding.rank for finding in tickline.explain(folder).findings if finding.code == "hang"]


def test_nccl_launches_are_compared_only_within_their_group(tmp_path):
    everyone, first, last = (("all_reduce", x) for x in ([0, 1, 2], [0, 1], [1, 2]))
    assert explain_killed(tmp_path, [everyone], [everyone], []) == [2]
    assert explain_killed(tmp_path, [first], [first, last], [last]) == []
    # Rank 1 is absent from the first group because it waits for rank 2.
    assert explain_killed(tmp_path, [first] * 2, [first, last, last], [last]) == [2]


def test_sends_and_a_late_start_of_the_recording_blame_no_rank(tmp_path):
    both, send = ("all_reduce", [0, 1]), ("send", [0, 1])
    assert explain_killed(tmp_path, [both, send, send], [both]) == []
    numbered = [(*both, ("Seq", number)) for number in (7, 8)]
    assert explain_killed(tmp_path, numbered, numbered[1:]) == []
    assert explain_killed(tmp_path, numbered[:1], numbered[1:]) == [0]
