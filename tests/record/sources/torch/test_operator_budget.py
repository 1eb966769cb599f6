"""Under an overhead budget, operators are recorded in whole steps or stretches of time."""

import json
import os
import sys
import threading
import time
import warnings

import numpy as np
import pytest

import tickline
from support.budgets import SHARE, make_operators_costly
from support.models import torch
from support.recording import counts, python, record, spans, write_script
from support.traces import note_counts, rows_by_name
from tickline._analysis.run import Run
from tickline._record.sources import calls

STEPS = 400


@pytest.fixture(autouse=True)
def costly(monkeypatch):
    make_operators_costly(monkeypatch)


def train(steps=STEPS, after=lambda step: None):
    model, batch = torch.nn.Linear(4, 4), torch.ones(2, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(steps):
        with torch.profiler.record_function("forward"), tickline.span("marked"):
            loss = model(batch).tanh().sum()
        loss.backward()
        optimizer.step()
        after(step)


def spin(seconds):
    """Returns how many times it ran aten::tanh."""
    x, count, end = torch.ones(1), 0, time.monotonic() + seconds
    while time.monotonic() < end:
        x.tanh()
        count += 1
    return count


def assert_whole_steps(trace, count=STEPS):
    """Each step that is called detailed has its one aten::tanh, and no other step has any."""
    steps = tickline.steps(trace).steps
    starts = [step.start_ns for step in steps]
    found = np.searchsorted(starts, [x["start_ns"] for x in spans(trace, "aten::tanh")], "right")
    detailed = [at for at, step in enumerate(steps) if step.detailed]
    assert (found - 1).tolist() == detailed
    assert len(steps) == count
    assert detailed[:12] == list(range(12))
    assert 20 < len(detailed) < count / 2
    return steps


def test_steps_have_all_their_operators_or_none_and_everything_else_goes_on():
    trace = record(train, max_overhead=SHARE)
    steps = assert_whole_steps(trace)
    assert all((step.backward_ns is None) != step.detailed for step in steps)
    rows, detailed = rows_by_name(tickline.summarize(trace)), sum(x.detailed for x in steps)
    for name in ("forward", "marked", "Optimizer.step#SGD.step"):
        assert (rows[name]["count"], rows[name]["partial"]) == (STEPS, False)
    assert (rows["TanhBackward0"]["count"], rows["TanhBackward0"]["partial"]) == (detailed, True)
    steady = [step for step in steps if not step.warm_up]
    covered = f"in {sum(x.detailed for x in steady)} of the {len(steady)} steady steps"
    for analysis in (tickline.summarize, tickline.steps, tickline.explain, tickline.what_if):
        assert covered in str(analysis(trace))


def test_marked_steps_are_followed():
    x = torch.ones(1)
    with tickline.profile(max_overhead=SHARE) as profile:
        for _ in range(STEPS):
            sum([x] * 50).tanh()
            profile.step()
    assert_whole_steps(profile.trace)


def test_a_schedules_steps_are_followed():
    x, schedule = torch.ones(1), tickline.schedule(wait=0, warmup=1, active=STEPS, repeat=1)
    with tickline.profile(max_overhead=SHARE, schedule=schedule) as profile:
        for _ in range(1 + STEPS):
            sum([x] * 50).tanh()
            profile.step()
    assert_whole_steps(profile.trace)


def test_a_loaders_batches_are_followed():
    def infer():
        for batch in torch.utils.data.DataLoader(torch.ones(STEPS, 2)):
            batch.tanh()

    assert_whole_steps(record(infer, max_overhead=SHARE))


def test_the_steps_after_a_slow_one_are_detailed():
    pause = 200
    trace = record(
        lambda: train(after=lambda x: time.sleep(0.3 * (x == pause))), max_overhead=SHARE
    )
    steps = assert_whole_steps(trace)
    assert steps[pause + 1].total_ns > 0.3e9
    assert [step.detailed for step in steps[pause + 2 : pause + 4]] == [True, True]


@pytest.mark.parametrize("options", [{}, {"max_overhead": SHARE, "profile_memory": True}])
def test_every_operator_is_recorded_without_a_budget_or_with_memory(options):
    trace = record(train, **options)
    assert counts(trace)["aten::tanh"] == STEPS
    assert "operators_partial" not in note_counts(trace)
    assert "detailed" not in tickline.steps(trace).to_dict()["steps"][0]


def test_a_short_loop_loses_nothing():
    trace = record(lambda: train(12), max_overhead=SHARE)
    assert "partial" not in rows_by_name(tickline.summarize(trace))["aten::tanh"]
    assert counts(trace)["aten::tanh"] == 12


def test_an_execution_trace_has_every_operator_even_if_it_starts_while_they_are_off(tmp_path):
    observer = tickline.ExecutionTraceObserver().register_callback(str(tmp_path / "graph.json"))
    with tickline.profile(max_overhead=0.001):
        train()
        observer.start()
        train(50)
        observer.stop()
    observer.unregister_callback()
    nodes = json.loads((tmp_path / "graph.json").read_text())["nodes"]
    assert sum(node["name"] == "aten::tanh" for node in nodes) == 50


def test_the_next_profile_has_every_operator_again():
    record(train, max_overhead=0.001)
    assert counts(record(lambda: train(50)))["aten::tanh"] == 50


@pytest.mark.parametrize("after_steps", [False, True])
def test_without_steps_operators_come_back_for_stretches_of_time(after_steps):
    ran, torch_threads = [], len(os.listdir("/proc/self/task"))

    def work():
        train(STEPS * after_steps)
        with tickline.span("stepless"):
            ran.append(spin(2 + after_steps))

    trace = record(work, max_overhead=SHARE)
    (span,) = spans(trace, "stepless")
    starts = np.array([x["start_ns"] for x in spans(trace, "aten::tanh")])
    starts = starts[starts > span["start_ns"]]
    stretches = Run.of(trace).detail.stretches
    assert 0 < len(starts) < ran[0] / 2
    assert (stretches.start > span["start_ns"] + 0.1e9).any()
    # The timer may turn them on just before it reads the clock.
    assert (~stretches.covers(starts)).sum() < len(starts) / 10
    assert len(os.listdir("/proc/self/task")) <= torch_threads


def test_a_fork_finds_no_thread_of_ours_and_both_processes_go_on_sampling(tmp_path):
    def work():
        threads = len(os.listdir("/proc/self/task"))
        train()
        assert len(os.listdir("/proc/self/task")) == threads + 1
        with warnings.catch_warnings(action="ignore"):  # other tests may have left threads
            child = os.fork()
        if child == 0:
            train()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        assert len(os.listdir("/proc/self/task")) <= threads
        train()

    trace = record(work, max_overhead=SHARE, capture_dir=tmp_path)
    loops = Run.of(trace).loops
    assert [len(loop.start) for loop in loops] == [2 * STEPS, STEPS]
    for loop in loops:
        assert 0 < loop.is_detailed[-STEPS // 2 :].mean() < 0.5


def test_no_scope_of_another_thread_is_missed_while_operators_are_switched():
    made, is_done = [0], threading.Event()

    def make_scopes():
        while not is_done.is_set():
            with torch.profiler.record_function("beside"):
                made[0] += 1

    def work():
        thread = threading.Thread(target=make_scopes)
        thread.start()
        train()
        is_done.set()
        thread.join()

    assert counts(record(work, max_overhead=SHARE))["beside"] == made[0]


def test_a_flight_recorder_knows_which_of_its_remaining_steps_are_detailed():
    with tickline.profile(max_overhead=SHARE, max_bytes=1 << 17, on_full="overwrite") as profile:
        train(10 * STEPS)
    trace = profile.trace
    assert note_counts(trace)["overwritten_spans"]
    steps = tickline.steps(trace).steps[1:]
    found = [x for x in spans(trace, "aten::tanh") if x["start_ns"] > steps[0].start_ns]
    assert 0 < len(found) == sum(step.detailed for step in steps)


@pytest.mark.parametrize("steps", [0, 40])
def test_the_hook_of_python_311_goes_off_sooner_once_operators_have(monkeypatch, steps):
    def program():
        if steps:
            train(steps)
        for _ in range(40_000):  # two lines each time, so the hook is taken to cost 80 ms
            pass

    train(1)  # which imports what it needs
    monkeypatch.setattr(calls, "hook_costs_ns", lambda: (0, 1e3))
    notes = note_counts(record(program, max_overhead=SHARE, calls="own", sample_hz=200))
    assert ("operators_partial" in notes) == bool(steps)
    assert ("calls_estimated" in notes) == (steps > 0 and sys.version_info < (3, 12))


def test_an_export_says_the_same(tmp_path):
    trace = record(train, max_overhead=SHARE)
    tickline.export(trace, tmp_path / "trace.json")
    assert_whole_steps(loaded := tickline.load(tmp_path / "trace.json"))
    assert rows_by_name(tickline.summarize(loaded)) == rows_by_name(tickline.summarize(trace))


# This is long enough that even a fast machine runs out of budget and leaves some operators out.
PROGRAM = """
    import torch
    torch.set_num_threads(1)
    weight = torch.ones(4, requires_grad=True)
    optimizer = torch.optim.SGD([weight], 0.01)
    for _ in range(2000):
        sum(weight.tanh() for _ in range(100)).sum().backward()
        optimizer.step()
"""


def test_run_has_the_budget_by_default_and_the_gate_compares_no_partial_count(tmp_path):
    script, found = write_script(tmp_path, PROGRAM), {}
    for name, options in {"default": [], "off": ["--max-overhead", "off"]}.items():
        report = python("-m", "tickline", "run", "--capture-dir", tmp_path / name, *options, script)
        assert "tiny_operators" in report.stderr
        found[name] = rows_by_name(tickline.summarize(tmp_path / name))["aten::tanh"]
    assert (found["off"]["count"], found["default"]["partial"]) == (200_000, True)
    assert found["default"]["count"] % 100 == 0 < found["default"]["count"] < 200_000
    sides = "--baseline", tmp_path / "default", "--candidate", tmp_path / "off"
    rule = "--exact-count", "aten::tanh", "--threshold", "off", "--json"
    refused = python("-m", "tickline", "gate", *sides, *rule, check=False)
    assert (refused.returncode, "partial_span" in refused.stdout) == (2, True)
