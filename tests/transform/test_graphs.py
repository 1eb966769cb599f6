"""Joining a trace of graph capture to one of replay."""

import json

import pytest

import tickline
from support.gpu_jobs import ADD, GEMM, LAYER, Job, capture_of, decoding, replay
from support.recording import python
from support.traces import note_counts

US = 1000


@pytest.fixture
def joined(tmp_path):
    def join(job, capture):
        graphs = capture.save(tmp_path / "capture.json")
        return tickline.load(job.save(tmp_path / "replay.json"), graphs=graphs)

    return join


def operators_of(trace):
    return {x.name: (x.tasks, x.device_ns) for x in tickline.queue_depth(trace).operators}


def batch_sizes_of(trace):
    return {row.input_shapes[0][0] for row in tickline.summarize(trace, by="shape")}


@pytest.mark.parametrize("runtime", ["hip", "cuda"])
def test_each_kernel_gets_the_operator_and_shapes_of_its_own_batch_size(joined, runtime):
    trace = joined(decoding(8, 16, 8, runtime=runtime), capture_of(16, 8, runtime=runtime))
    assert operators_of(trace) == {"aten::mm": (6, 1200 * US), "aten::add": (3, 60 * US)}
    rows = tickline.summarize(trace, by="shape").to_dict()["rows"]
    first = {x["shapes"][0][0]: x for x in rows if x["shapes"][0][1] == 512}
    assert {size: (x["count"], x["flops"]) for size, x in first.items()} == {
        8: (2, 2 * 2 * 8 * 512 * 64),
        16: (1, 2 * 16 * 512 * 64),
    }
    assert all(x["roofline_share"] for x in first.values())
    (layer,) = tickline.summarize(trace, by="module")
    assert (layer.key, layer.device_ns) == ("Layer", 1260 * US)


def test_joining_changes_no_step_or_queue_and_survives_an_export(joined, tmp_path):
    trace = joined(decoding(8, 8), capture_of(8))
    plain = tickline.load(tmp_path / "replay.json")
    assert tickline.steps(trace).steps == tickline.steps(plain).steps
    assert tickline.queue_depth(trace).queues == tickline.queue_depth(plain).queues
    tickline.export(trace, tmp_path / "joined.json")
    assert operators_of(tickline.load(tmp_path / "joined.json")) == operators_of(trace)
    with pytest.raises(tickline.TicklineError, match="already"):
        tickline.load(tmp_path / "joined.json", graphs=tmp_path / "capture.json")


@pytest.mark.parametrize(("tokens", "sizes", "used"), [(3, (2, 4, 8), 4), (29, (32, 64), 32)])
def test_a_batch_is_padded_to_the_next_captured_size(joined, tokens, sizes, used):
    assert batch_sizes_of(joined(decoding(tokens), capture_of(*sizes))) == {used}


def without_labels(capture):
    capture.events = [x for x in capture.events if not x["name"].startswith("capture_")]
    return capture


def test_without_labels_a_graphs_size_comes_from_its_shapes(joined):
    assert batch_sizes_of(joined(decoding(16), without_labels(capture_of(8, 16, 24)))) == {16}


def without_steps():
    job = Job("hip")
    replay(job)
    return job


def test_without_steps_a_launch_gets_the_one_graph_that_fits(joined):
    assert batch_sizes_of(joined(without_steps(), capture_of(8))) == {8}


@pytest.mark.parametrize(
    ("job", "capture", "cause"),
    [
        (decoding(32), capture_of(64), "32 tokens, and the capture has graphs for 64"),
        (decoding(32), capture_of(8, 64), "32 tokens"),
        (decoding(32), without_labels(capture_of(64)), "32 tokens"),
        (decoding(8), capture_of(8, layer=LAYER[:2]), "ran 3 tasks, and was captured with 2"),
        (decoding(8), capture_of(8, layer=[*LAYER[:2], LAYER[1]]), f"ran {GEMM} where {ADD[:20]}"),
        (decoding(8, streams=(7, 8)), capture_of(8, runtime="cuda"), "several streams"),
        (without_steps(), capture_of(8, 16), "fits 2 captured graphs"),
        (capture_of(8), decoding(8), "not a trace of graph capture"),
        (capture_of(8), capture_of(8), "replays no graph"),
    ],
)
def test_a_pair_that_does_not_match_is_refused(joined, job, capture, cause):
    with pytest.raises(tickline.TicklineError, match=cause):
        joined(job, capture)


def test_steps_of_a_size_that_was_not_captured_are_counted(joined):
    trace = joined(decoding(8, 64, 64), capture_of(8))
    assert (note_counts(trace)["graphs_joined"], note_counts(trace)["graphs_unmatched"]) == (3, 2)


def test_the_commands_say_how_to_record_a_capture_until_they_have_one(joined, tmp_path):
    trace = joined(decoding(8), capture_of(8))
    for ask in (tickline.explain, tickline.queue_depth, tickline.summarize):
        assert "--graphs" in str(ask(tmp_path / "replay.json"))
        assert "graphs_unjoined" not in note_counts(ask(trace))


def test_a_folder_of_ranks_takes_a_folder_of_captures(tmp_path):
    (captures := tmp_path / "ranks" / "captures").mkdir(parents=True)
    for rank in range(2):
        info = {"distributedInfo": {"rank": rank}}
        decoding(8, 16).save(tmp_path / "ranks" / f"{rank}.json", **info)
        for size in (8, 16):
            capture_of(size).save(captures / f"{rank}-{size}.json", **info)
    command = "-m", "tickline", "queue", "ranks", "--graphs", captures, "--json"
    answer = json.loads(python(*command, cwd=tmp_path).stdout)
    rows = answer["operators"]
    assert answer["failed"] == []
    assert [(x["rank"], x["tasks"]) for x in rows if x["name"] == "aten::mm"] == [(0, 4), (1, 4)]


@pytest.mark.parametrize(
    ("name", "capture", "kernels", "times_ms"),
    [
        (
            *("../traces/rocm-vllm-graph", "vllm-decode-capture", 421),
            {
                "vllm::moe_forward": 7.172,
                "aten::addmm": 0.954,
                "vllm::unified_attention_with_output": 0.724,
            },
        ),
        (
            *("vllm-mixed", "vllm-mixed-capture", 361),
            {
                "vllm::moe_forward": 124.886,
                "aten::addmm": 17.302,
                "aiter::rmsnorm2d_fwd_with_add_ck": 3.368,
            },
        ),
    ],
)
def test_real_pairs_agree_with_tracelens(diagnosed_traces, name, capture, kernels, times_ms):
    trace = tickline.load(*(diagnosed_traces / f"{x}.json.gz" for x in (name, capture)))
    operators = operators_of(trace)
    assert (note_counts(trace)["graphs_joined"], "hipGraphLaunch" in operators) == (kernels, False)
    assert {x: operators[x][1] / 1e6 for x in times_ms} == pytest.approx(times_ms, rel=0.001)
