"""What holds for every replay, and the command."""

import json
import random

import pytest

import tickline
from support.recording import python
from support.replay import assert_replays_exactly, predicted
from support.traces import HOST, TraceBuilder, worked_example
from tickline._model import waits
from tickline._model.kinds import Kind
from tickline._model.tracks import Track

ROLES = [value for name, value in vars(waits).items() if name.isupper()]
CALLS = ["cudaLaunchKernel", "cudaStreamSynchronize", "cudaDeviceSynchronize", "cudaMemcpyAsync"]
NAMES = ["a", "b", "gloo:all_reduce", "c10d::allreduce_", "autograd::engine::x", "ProfilerStep#1"]


def jumble(seed):
    """Every kind of event at random times, which contradict each other and are often equal."""
    chance, builder = random.Random(seed), TraceBuilder().span("a", 0, 1)
    scale = chance.choice([1, 1, 10**6])
    kinds = chance.sample(range(7), chance.randint(1, 7))
    for _ in range(chance.randint(0, 60)):
        start, thread, key = (
            chance.randint(0, 40),
            chance.choice([1, 2, 3, 100]),
            chance.randint(1, 9),
        )
        start, end = start * scale, (start + chance.choice([0, 1, 2, 5, 20])) * scale
        task = Track(HOST, None, f"Task-{thread}", is_task=True)
        match chance.choice(kinds):
            case 0:
                kind = chance.choice([Kind.SPAN, Kind.OPERATOR])
                builder.span(chance.choice(NAMES), start, end, kind, thread)
            case 1:
                builder.launch(
                    start, end, key, chance.choice([*CALLS, "cudaStreamWaitEvent"]), thread
                )
                builder.kernel(end, end + key * scale, "a", stream=thread, correlation=key)
            case 2:
                builder.kernel(start, end, stream=thread, correlation=key)
            case 3:
                builder.enqueue("pool", start, key, thread)
                builder.task("pool", end, end + key * scale, key, thread=chance.randint(2, 5))
            case 4:
                role, value = chance.choice(ROLES), float(chance.choice([thread, 1e-9, 2]))
                builder.mark(role, start, Kind.WAIT, thread, correlation=key % 3, value=value)
            case 5:
                builder.span("a", start, end, Kind.CALL, track=task)
            case 6:
                extras = {"correlation": key % 3, "value": 2e-9 * scale}
                role = chance.choice(ROLES)
                builder.marks.append(builder._event(role, Kind.WAIT, start, start, task, extras))
    return builder.build(metadata={"executor_workers": {"pool": 3}} if seed % 2 else {})


@pytest.mark.parametrize("seed", range(400))
def test_any_trace_replays_exactly_and_its_path_adds_up(seed):
    trace = jumble(seed)
    assert predicted(trace, a=1) == tickline.what_if(trace).baseline_ns
    assert predicted(trace, a=0) >= 0
    assert predicted(trace, a=3) >= 0
    assert tickline.explain(trace).to_dict().keys() >= {"findings"}


def test_every_real_trace_replays_exactly(real_traces):
    paths = [*real_traces.parent.glob("*/*.json.gz"), real_traces / "ranks"]
    paths = [path for path in paths if not path.name.startswith("execution-trace")]
    assert len(paths) > 20
    for path in paths:
        assert_replays_exactly(tickline.load(path))


def nested():
    builder = TraceBuilder().span("main (app.py:1)", 0, 1000, Kind.CALL)
    builder.span("load (app.py:5)", 0, 400, Kind.CALL).span("load (app.py:5)", 100, 300, Kind.CALL)
    return builder.span("decode", 100, 200).span("a=b", 500, 600).build()


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        ({"load": 0.5}, 800),  # with its children, and only once where it recurses
        ({"load (app.py:5)": 0.5}, 800),
        ({"lo*": 0.5}, 800),
        ({"*oad": 0.5}, 800),
        ({"load": 0.5, "decode": 1}, 850),
        ({"decode": 0, "*": 2}, 1800),
    ],
)
def test_a_span_takes_the_factor_of_the_innermost_name_that_fits(scale, expected):
    assert predicted(nested(), **scale) == expected


@pytest.mark.parametrize(
    ("scale", "error", "said"),
    [
        ({"laod": 0.5}, ValueError, "no span is named 'laod'; similar names: load"),
        ({"load": -1}, ValueError, "must be 0 or more"),
        ({"load": float("nan")}, ValueError, "finite"),
        ({"load": 1e300}, ValueError, "too large"),
        ({"load": "half"}, TypeError, "maps names to numbers"),
        (["load"], TypeError, "must be a dict"),
    ],
)
def test_a_bad_scale_is_refused(scale, error, said):
    with pytest.raises(error, match=said):
        tickline.what_if(nested(), scale)


def test_an_empty_trace_has_no_path():
    prediction = tickline.what_if(TraceBuilder().build())
    assert (prediction.predicted_ns, "no critical path" in str(prediction)) == (0, True)


def test_each_step_is_predicted():
    builder = TraceBuilder()
    for step in range(3):
        builder.span(f"ProfilerStep#{step}", 100 * step, 100 * step + 100, Kind.SCOPE)
        builder.span("load", 100 * step, 100 * step + 20 * step)
    steps = tickline.what_if(builder.build(), {"load": 0.5}).to_dict()["steps"]
    found = [(row["step"], row["total_ns"], row["predicted_ns"]) for row in steps]
    assert found == [(0, 100, 100), (1, 100, 90), (2, 100, 80)]


def test_the_command_gives_what_the_function_does(tmp_path):
    tickline.export(nested(), path := tmp_path / "t.json")
    words = "-m", "tickline", "whatif", path, "--scale", "load=0.5", "--scale", "a=b=2"
    expected = tickline.what_if(path, {"load": 0.5, "a=b": 2})
    assert json.loads(python(*words, "--json").stdout) == expected.to_dict()
    assert "the run would take 0.900us instead of 1.000us" in python(*words).stdout
    assert python(*words, "--csv").stdout.startswith("name,side,critical_ns")


@pytest.mark.parametrize("scale", ["load", "load=", "=2", "load=fast", "load=-1", "nothing=2"])
def test_the_command_refuses_a_bad_scale_in_one_line(tmp_path, scale):
    tickline.export(worked_example().build(), path := tmp_path / "t.json")
    result = python("-m", "tickline", "whatif", path, "--scale", scale, check=False)
    assert (result.returncode, result.stdout, "Traceback" in result.stderr) == (2, "", False)
