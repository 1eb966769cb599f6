import collections
import json
import math
import os
import subprocess

import pytest

import tickline
from support.execution_traces import attribute, read_nodes
from support.models import MODELS, torch, training_step
from support.recording import counts, on_thread
from tickline.profiler import ExecutionTraceObserver


def observe(work, path, observer_class=ExecutionTraceObserver):
    observer = observer_class().register_callback(str(path))
    observer.start()
    try:
        work()
    finally:
        observer.stop()
        observer.unregister_callback()


def operators(nodes, keys):
    """What two observers must agree on: all but the numbering."""
    return collections.Counter(
        repr(
            (
                node["name"],
                nodes[node["ctrl_deps"]]["name"],
                [[node[side][key] for key in keys] for side in ("inputs", "outputs")],
                [attribute(node, key) for key in ("scope", "op_schema")],
            )
        )
        for node in nodes.values()
        if node["name"].startswith("aten::")
    )


@pytest.mark.parametrize("model", MODELS)
def test_operators_have_the_parents_shapes_and_types_that_torch_gives_them(model, tmp_path):
    observe(training_step(model), tmp_path / "ours.json")
    observe(training_step(model), tmp_path / "theirs.json", torch.profiler.ExecutionTraceObserver)
    ours = read_nodes(tmp_path / "ours.json")
    theirs = {n["id"]: n for n in json.loads((tmp_path / "theirs.json").read_text())["nodes"]}
    keys = theirs[1]["inputs"].keys() - {"values"}  # older releases have no strides
    assert operators(ours, keys) == operators(theirs, keys)
    backward = [node for node in ours.values() if node["name"] == "PowBackward0"]
    assert [ours[attribute(node, "fw_parent")]["name"] for node in backward] == ["aten::pow"]


def test_tensors_keep_their_identity_and_odd_values_stay_json(tmp_path):
    def work():
        with tickline.span('a "quoted"\nname', rate=1e-9):
            base = torch.ones(2, 3)
            base.t().mul(1e-9).clamp(-math.inf, math.nan)
            for _ in range(50):
                torch.empty(1)

    observe(work, tmp_path / "graph.json")
    nodes = read_nodes(tmp_path / "graph.json")
    [span] = [node for node in nodes.values() if node["name"] == 'a "quoted"\nname']
    ones, view, _, clamp, *empties = (n for n in nodes.values() if n["ctrl_deps"] == span["id"])
    [made], [given], [viewed] = (
        ones["outputs"]["values"],
        view["inputs"]["values"],
        view["outputs"]["values"],
    )
    assert made == given == [*made[:2], 0, 6, 4, "cpu"]
    assert (viewed[0] != made[0], viewed[1]) == (True, made[1])
    assert clamp["inputs"]["values"][1:] == ["-inf", "nan"]
    assert span["inputs"]["values"] == [1e-9]
    tensors = {node["outputs"]["values"][0][0] for node in empties}
    assert len(tensors) == 50
    assert tensors.isdisjoint(nodes)


def test_a_profile_drives_the_observer_through_its_active_steps(tmp_path):
    observer = ExecutionTraceObserver().register_callback(tmp_path / "graph.json")
    schedule = tickline.schedule(wait=1, warmup=1, active=1, repeat=2)
    with tickline.profile(schedule=schedule, execution_trace_observer=observer) as profile:
        for step in range(8):
            on_thread(torch.ones, step)
            profile.step()
    nodes = read_nodes(tmp_path / "graph.json").values()
    assert [n["outputs"]["shapes"] for n in nodes if n["name"] == "aten::ones"] == [[[2]], [[5]]]
    assert [n["name"] for n in nodes if "Step" in n["name"]] == ["ProfilerStep#2", "ProfilerStep#5"]
    linked = {span.get("Record function id") for span in profile.trace.to_pandas()["args"]} - {None}
    assert linked <= {attribute(node, "rf_id") for node in nodes}
    assert (counts(profile.trace)["aten::ones"], len(linked)) == (1, 4)


def test_the_chakra_converter_accepts_it(tmp_path):
    converter = os.environ.get("TICKLINE_TEST_CHAKRA")
    if not converter:
        pytest.skip("needs mlc-chakra's converter; make test-all installs it")
    observe(training_step("mlp"), tmp_path / "graph.json")
    files = ["--input", "graph.json", "--output", "graph.et"]
    subprocess.run([converter, "PyTorch", *files], cwd=tmp_path, check=True)
    assert (tmp_path / "graph.et").read_bytes().count(b"aten::addmm") >= 2


def test_a_scope_keeps_its_args_as_its_input_while_shapes_are_recorded(tmp_path):
    observer = ExecutionTraceObserver().register_callback(tmp_path / "graph.json")
    with tickline.profile(record_shapes=True, execution_trace_observer=observer):
        with tickline.record_function("scope", "text"):
            pass
    (node,) = (x for x in read_nodes(tmp_path / "graph.json").values() if x["name"] == "scope")
    assert node["inputs"]["values"] == ["text"]
