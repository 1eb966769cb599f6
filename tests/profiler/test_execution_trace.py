import math

import pytest

import tickline
from support.execution_traces import attribute, read_nodes
from support.recording import counts, mark, on_thread, run_script
from tickline.profiler import ExecutionTraceObserver


@pytest.fixture
def observer(tmp_path):
    observer = ExecutionTraceObserver().register_callback(tmp_path / "graph.json")
    yield observer
    observer.unregister_callback()


def names_in(observer, tmp_path):
    observer.unregister_callback()
    nodes = read_nodes(tmp_path / "graph.json").values()
    return [node["name"] for node in nodes if not node["name"].startswith("[pytorch|")]


def test_threads_restarts_and_exceptions_give_one_valid_document(observer, tmp_path):
    def work():
        with pytest.raises(KeyError), tickline.span("outer"), tickline.span("inner"):
            raise KeyError

    for _ in range(2):
        observer.start()
        for _ in range(4):
            on_thread(work)
        observer.stop()
        mark("unobserved")
    assert names_in(observer, tmp_path) == ["outer", "inner"] * 8
    nodes = read_nodes(tmp_path / "graph.json")
    assert {nodes[n["ctrl_deps"]]["name"] for n in nodes.values() if n["name"] == "inner"} == {
        "outer"
    }


def test_recording_nothing_is_a_valid_document_too(observer, tmp_path):
    assert names_in(observer, tmp_path) == []


def test_without_torch_a_spans_arguments_are_its_inputs(tmp_path):
    source = """
        import math, sys
        sys.modules["torch"] = None
        import tickline
        tickline.ExecutionTraceObserver().register_callback("graph.json").start()
        numbers = {"rate": 1e-9, "loss": math.nan, "sizes": [1, 2]}
        with tickline.span("fit", **numbers, name='"', on=True, no=None):
            pass
    """
    assert run_script(tmp_path, source).stderr == ""
    [node] = [
        node for node in read_nodes(tmp_path / "graph.json").values() if node["name"] == "fit"
    ]
    assert node["inputs"]["values"] == [1e-9, str(math.nan), [1, 2], '"', True, "<None>"]
    assert node["inputs"]["types"] == [
        "Double",
        "Double",
        "GenericList[Int,Int]",
        "String",
        "Bool",
        "None",
    ]
    assert attribute(node, "op_schema") == "fit(rate, loss, sizes, name, on, no)"


def test_an_observer_and_a_profile_can_overlap_either_way(observer, tmp_path):
    observer.start()
    mark("before")
    with tickline.profile() as profile:
        mark("both")
        observer.stop()
        mark("profile only")
        observer.start()
        mark("both again")
    mark("after")
    assert names_in(observer, tmp_path) == ["before", "both", "both again", "after"]
    assert list(counts(profile.trace)) == ["both", "profile only", "both again"]


def test_misuse_is_explained(observer, tmp_path):
    with pytest.warns(tickline.TicklineWarning, match="register_callback"):
        ExecutionTraceObserver().start()
    with pytest.raises(tickline.TicklineError, match="folder does not exist"):
        ExecutionTraceObserver().register_callback(tmp_path / "missing" / "graph.json")
    observer.start()
    second = ExecutionTraceObserver().register_callback(tmp_path / "second.json")
    with pytest.raises(tickline.TicklineError, match="another ExecutionTraceObserver"):
        second.start()
    second.unregister_callback()


def test_options_that_need_torch_warn_without_it(tmp_path):
    source = """
        import sys
        sys.modules["torch"] = None
        from tickline.profiler import profile, record_function
        with profile(record_shapes=True, with_flops=True) as prof, record_function("scope"):
            pass
        print(len(prof.events()))
    """
    result = run_script(tmp_path, source)
    assert (
        "program.py:5: TicklineWarning: torch is not installed, so record_shapes and"
        in result.stderr
    )
    assert result.stdout == "1\n"
