import pytest

import tickline
from support.models import torch
from support.recording import counts
from support.traces import note_counts
from tickline._record.sources.torch import compiled

CompileCounter = pytest.importorskip("torch._dynamo.testing").CompileCounter

MADE_EARLIER = tickline.span("made earlier")


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(compiled, "hides_spans", False)
    torch.compiler.reset()


@tickline.span
def decorated(x):
    return x.cos()


def annotated(x):
    with tickline.record_function("scope"), tickline.span("span", size=x.shape[0]), MADE_EARLIER:
        tickline.instant("mark", note="text")
        tickline.counter("rows", x.shape[0])
        with tickline.memcpy("HtoH", nbytes=4):
            return decorated(x.sin()) + 1


def test_annotations_break_no_graph_and_the_trace_says_that_they_are_gone():
    backend, x = CompileCounter(), torch.ones(3)
    function = torch.compile(annotated, fullgraph=True, backend=backend)
    expected = annotated(x)
    assert torch.equal(function(x), expected)
    with tickline.profile() as profile, tickline.span("outside"):
        assert torch.equal(function(x), expected)
    assert (backend.frame_count, backend.op_count) == (1, 3)
    found = counts(profile.trace)
    assert (found["outside"], found["aten::sin"], "scope" in found) == (1, 1, False)
    assert note_counts(profile.trace) == {"compiled_spans": 1}


def test_a_graph_break_inside_a_span_still_compiles_both_sides():
    def broken(x):
        with tickline.span("a"), MADE_EARLIER:
            x = x.sin()
            torch._dynamo.graph_break()
            return x.cos()

    backend = CompileCounter()
    assert torch.equal(
        torch.compile(broken, backend=backend)(torch.ones(1)), torch.ones(1).sin().cos()
    )
    assert backend.frame_count == 2


def uses_the_class(x, given):
    with given:
        return x + 1 if isinstance(given, tickline.record_function) else x


def test_record_function_is_still_a_class_in_compiled_code():
    function = torch.compile(uses_the_class, fullgraph=True, backend="eager")
    assert function(torch.ones(1), tickline.record_function("given")).item() == 2


def test_code_compiles_while_torchs_names_are_ours():
    def scoped(x):
        with torch.profiler.record_function("scope"):
            return layer(x)

    layer, x = torch.nn.Linear(2, 2), torch.ones(2)
    with tickline.patch_torch():
        assert torch.equal(torch.compile(scoped, fullgraph=True, backend="eager")(x), layer(x))


def test_many_decorated_functions_can_each_be_compiled():
    for power in range(12):
        namespace = {}
        exec(f"def function(x): return x ** {power}", namespace)
        function = torch.compile(
            tickline.span(namespace["function"]), fullgraph=True, backend="eager"
        )
        assert function(torch.tensor(2)) == 2**power


def test_compiling_for_the_first_time_with_stacks_on_gives_a_bounded_trace():
    x = torch.ones(3, requires_grad=True)
    torch.compile(torch.tan, backend="aot_eager")(x)  # its imports are calls like any others
    function = torch.compile(annotated, fullgraph=True, backend="aot_eager")
    with tickline.profile(with_stack=True) as profile:
        assert torch.equal(function(x), annotated(x))
    names = counts(profile.trace)
    assert (profile.trace.to_pandas()["track"] == "MainThread").sum() < 5000
    assert any(name.startswith("Torch-Compiled Region") for name in names)


def test_compiled_code_has_the_annotations_that_torchs_profiler_sees():
    x = torch.ones(3, requires_grad=True)
    function = torch.compile(lambda x: x.sin() * 2, backend="aot_eager")
    found = []
    for module in (tickline.profiler, tickline.profiler, torch.profiler):
        with module.profile() as profile:
            function(x).sum().backward()
        found.append({row.key: row.count for row in profile.key_averages()})
    assert found[1] == found[2]
    assert "CompiledFunctionBackward" in found[1]
