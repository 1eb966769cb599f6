"""Replays of launches, streams and synchronisation, on traces with exact times."""

import numpy as np
import pytest

import tickline
from support.replay import model_of, path_of, predicted
from support.traces import TraceBuilder, complete, note_counts, write_trace
from tickline._model.kinds import Extra, Kind

US = 1000


def launched_then_awaited(call="cudaDeviceSynchronize"):
    """The host prepares, launches, logs while the kernel runs, waits for it, and then saves."""
    builder = TraceBuilder().span("prepare", 0, 100).launch(100, 105, 1)
    builder.kernel(110, 410, "gemm", correlation=1).span("log", 105, 205)
    return builder.launch(205, 415, 2, call).span("save", 415, 500).build()


def test_the_path_goes_through_the_device_and_not_the_work_beside_it():
    prediction = tickline.what_if(launched_then_awaited())
    assert path_of(prediction) == {
        "gemm": 300,
        "prepare": 100,
        "save": 85,
        "(from a launch to its task)": 10,
        "cudaDeviceSynchronize": 5,
    }
    assert (prediction.baseline_ns, prediction.predicted_ns) == (500, 500)
    assert [piece.side for piece in prediction.critical_path[:2]] == ["device", "host"]


@pytest.mark.parametrize("call", ["cudaDeviceSynchronize", "cudaStreamSynchronize", "cudaFree"])
@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        ({"log": 0}, 500),
        ({"prepare": 0.5}, 450),
        ({"gemm": 0.5}, 350),
        ({"gemm": 0}, 295),  # now the logging is the bottleneck
        ({"log": 4}, 595),
        ({"cuda*e": 1, "gemm": 2}, 800),
    ],
)
def test_only_work_on_the_path_changes_the_run(call, scale, expected):
    assert predicted(launched_then_awaited(call), **scale) == expected


def test_a_wait_does_not_scale_and_a_note_says_so():
    prediction = tickline.what_if(launched_then_awaited(), {"cudaDeviceSynchronize": 0})
    assert prediction.predicted_ns == 495
    assert "unscaled_waits" in note_counts(prediction)


def test_a_sync_that_did_not_have_to_wait_does_once_the_kernel_is_slower():
    builder = TraceBuilder().launch(0, 5, 1).kernel(10, 50, "gemm", correlation=1)
    builder.span("log", 5, 100).launch(100, 102, 2, "cudaDeviceSynchronize").span("save", 102, 200)
    assert predicted(builder.build(), gemm=5) == 10 + 200 + 98


def test_a_device_that_was_starved_runs_its_tasks_back_to_back_when_the_host_is_faster():
    builder = TraceBuilder()
    for at in range(10):
        builder.span("python", 100 * at, 100 * at + 95).launch(100 * at + 95, 100 * at + 100, at)
        builder.kernel(100 * at + 105, 100 * at + 135, correlation=at)
    assert predicted(builder.build(), python=0) == 10 + 10 * 30


def test_a_blocking_copy_waits_for_its_own_task():
    builder = TraceBuilder().launch(0, 5, 1).kernel(10, 200, "gemm", correlation=1)
    builder.launch(5, 230, 2, "cudaMemcpyAsync").span("save", 230, 300)
    builder.kernel(202, 225, "Memcpy DtoH", Kind.DEVICE_COPY, correlation=2)
    assert predicted(builder.build(), gemm=0.5) == 205


def test_a_host_cannot_run_ahead_of_a_full_queue():
    builder = TraceBuilder()
    for at in range(3000):
        builder.launch(10 * at, 10 * at + 2, at).kernel(10 * at + 3, 10 * at + 8, correlation=at)
    trace = builder.span("rest", 30_000, 30_000 + 10**6).build()
    # The last launch has to wait until all but 1,024 of the kernels have run.
    assert predicted(trace, kernel=100) == pytest.approx(1976 * 500 + 10**6, rel=0.001)


def test_autograds_thread_takes_over_from_the_caller_and_hands_back():
    builder = TraceBuilder().span("step", 0, 1000).span("aten::mm", 0, 200, Kind.OPERATOR)
    for start in (210, 500):
        name = "autograd::engine::evaluate_function: MmBackward0"
        builder.span(name, start, start + 290, Kind.OPERATOR, thread=2)
    trace = builder.span("Optimizer.step#SGD.step", 800, 1000, Kind.SCOPE).build()
    assert predicted(trace, **{"autograd*": 0.5}) == 710
    assert predicted(trace, **{"aten::mm": 0}) == 800
    assert note_counts(tickline.what_if(trace))["inferred_waits"] == 2


def two_streams(with_records):
    """A kernel on stream 8 waits for one on stream 7, through an event."""

    def call(name, ts, correlation, duration=5):
        return complete(name, ts, duration, "cuda_runtime", correlation=correlation)

    def on_stream(name, ts, duration, stream, category="kernel", **args):
        return complete(name, ts, duration, category, 0, stream, device=0, stream=stream, **args)

    events = [
        *(call("cudaLaunchKernel", 0, 1), call("cudaEventRecord", 10, 2)),
        *(call("cudaStreamWaitEvent", 20, 3), call("cudaLaunchKernel", 30, 4)),
        call("cudaStreamSynchronize", 40, 5, 675),
        on_stream("first", 10, 500, 7, correlation=1),
        on_stream("second", 512, 200, 8, correlation=4),
    ]
    awaited = {"wait_on_stream": 7, "wait_on_cuda_event_record_corr_id": 2}
    for kind, ts, args in [
        ("Stream Wait Event", 20, {"correlation": 3, **awaited}),
        ("Stream Sync", 40, {"correlation": 5}),
    ] * with_records:
        events.append(on_stream(kind, ts, 5, 8, "cuda_sync", cuda_sync_kind=kind, **args))
    return events


@pytest.mark.parametrize("with_records", [True, False])
def test_a_stream_waits_for_another(tmp_path, with_records):
    trace = tickline.load(write_trace(tmp_path / "t.json", two_streams(with_records)))
    assert predicted(trace, first=0.5) == (715 - 250) * US
    assert ("inferred_waits" in note_counts(tickline.what_if(trace))) == (not with_records)


def test_records_of_waits_still_name_their_calls_after_ranks_are_merged(tmp_path):
    for rank in range(2):
        write_trace(tmp_path / f"{rank}.json", two_streams(True), distributedInfo={"rank": rank})
    prediction = tickline.what_if(tmp_path, {"first": 0.5})
    assert prediction.predicted_ns == (715 - 250) * US
    assert "inferred_waits" not in note_counts(prediction)


@pytest.mark.parametrize(
    ("name", "earlier", "later"), [("cuda-event-sync", 27, 1411), ("cuda-alexnet", 5606, 5629)]
)
def test_known_waits_between_streams_are_found(real_traces, name, earlier, later):
    model = model_of(tickline.load(real_traces / f"{name}.json.gz"))
    spans = model.timeline.spans
    kernels = model.timeline.rows_of(spans, Kind.KERNEL, Kind.MEMSET, Kind.DEVICE_COPY)
    ids = spans.extra(Extra.CORRELATION).at(kernels)
    source = model.chains.end_of(kernels[ids == earlier])
    target = model.chains.start_of(kernels[ids == later])
    assert (np.isin(model.graph.source, source) & np.isin(model.graph.target, target)).any()


def test_the_gain_of_loading_in_workers_is_predicted(real_traces):
    before = real_traces / "cuda-2021-resnet50.json.gz"
    after = real_traces.parent / "devices" / "cuda-2021-resnet50-four-workers.json.gz"
    steps = tickline.what_if(before, {"enumerate(DataLoader)*": 0}).steps
    real = np.median([step.total_ns for step in tickline.steps(after).steps])
    assert np.median([step.predicted_ns for step in steps]) == pytest.approx(real, rel=0.15)
    finding = tickline.explain(before).findings[0]
    assert "Loading in workers would take a step from 176ms to about 120ms" in finding.advice
