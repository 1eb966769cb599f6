"""Trainers that hold a profile are copied, and sent to the ranks that they spawn."""

import copy
import json
import pickle

import pytest

import tickline
from support.recording import counts, mark, run_script
from tickline.profiler import ExecutionTraceObserver, profile, schedule, tensorboard_trace_handler

WAYS = [copy.copy, copy.deepcopy, lambda given: pickle.loads(pickle.dumps(given))]


@pytest.mark.parametrize("duplicate", WAYS)
def test_a_copy_has_the_options_and_records_apart(duplicate, tmp_path):
    original = profile(
        schedule=schedule(wait=1, warmup=1, active=2, repeat=1),
        on_trace_ready=tensorboard_trace_handler(tmp_path, "worker"),
        acc_events=True,
    )
    original.preset_metadata_json("preset", "1")
    for name, each in {"copied": duplicate(original), "original": original}.items():
        each.add_metadata(name, "yes")
        with each:
            for _ in range(5):
                mark(name)
                each.step()
        assert counts(each.trace) == {"ProfilerStep*": 2, name: 2}
        assert each.trace.metadata.keys() & {"preset", "copied", "original"} == {"preset", name}
    assert len(list(tmp_path.glob("worker.*.json"))) == 2


def test_a_copy_that_a_handler_takes_keeps_its_cycle_and_stops_nothing():
    kept = []
    steps = schedule(wait=0, warmup=1, active=1)
    with profile(schedule=steps, on_trace_ready=lambda x: kept.append(copy.copy(x))) as running:
        for step in range(4):
            mark(f"step {step}")
            copy.copy(running).stop()
            running.step()
    assert [counts(each.trace).keys() - {"ProfilerStep*"} for each in kept] == [
        {"step 1"},
        {"step 3"},
    ]


def test_a_spawned_rank_writes_the_execution_trace_and_its_parent_leaves_that_alone(tmp_path):
    source = """
        import multiprocessing, tickline

        def rank(profile):
            with profile, tickline.span("in the rank"):
                pass

        if __name__ == "__main__":
            observer = tickline.ExecutionTraceObserver().register_callback("graph.json")
            profile = tickline.profile(execution_trace_observer=observer)
            child = multiprocessing.get_context("spawn").Process(target=rank, args=[profile])
            child.start()
            child.join()
    """
    run_script(tmp_path, source)
    nodes = json.loads((tmp_path / "graph.json").read_text())["nodes"]
    assert "in the rank" in [node["name"] for node in nodes]


def test_a_copy_of_an_observer_that_is_never_used_leaves_the_file_alone(tmp_path):
    observer = ExecutionTraceObserver().register_callback(tmp_path / "graph.json")
    unused = copy.deepcopy(observer)
    with profile(execution_trace_observer=observer), tickline.span("used"):
        pass
    unused.cleanup()
    assert '"used"' in (tmp_path / "graph.json").read_text()
