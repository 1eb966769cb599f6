"""Device work as producers other than Kineto on CUDA write it."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tickline
from support.traces import (
    answers_of,
    complete,
    copy_figures,
    kernel_event,
    launch_event,
    naming,
    note_counts,
    queue_figures,
    write_trace,
)

QUEUE = "device", "stream", "tasks", "busy_ns"
LAUNCHES = "matched", "max_depth"


# Each producer writes tasks that are given as their stream, launch, start and duration.
def kineto(tasks):
    for number, (stream, launched, start, duration) in enumerate(tasks, 1):
        yield launch_event(launched, number)
        yield kernel_event(start, duration, number, "gemm", stream=stream)


def xpu(tasks):
    for number, (stream, launched, start, duration) in enumerate(tasks, 1):
        ids = {"device": 0, "correlation": number, "sycl queue": stream}
        yield launch_event(launched, number, "urEnqueueKernelLaunch", cat="xpu_runtime")
        yield complete("gemm", start, duration, "kernel", 0, stream + 100, **ids)


def xla(tasks):
    yield from (naming("/device:GPU:0", 1), naming("XLA Ops", 1, 99), naming("/host:CPU", 701))
    for number, (stream, launched, start, duration) in enumerate(tasks, 1):
        yield naming(f"Stream #{stream}(Compute)", 1, stream)
        yield complete("cuLaunchKernel", launched, 1, None, 701, 8, correlation_id=str(number))
        yield complete("gemm", start, duration, None, 1, stream, correlation_id=str(number))
        yield complete("dot.1", start, duration, None, 1, 99)


def ascend(tasks):
    yield from (naming("Ascend Hardware", 3), naming("Overlap Analysis", 50), naming("CANN", 40))
    yield {"ph": "M", "name": "process_labels", "pid": 3, "args": {"labels": "NPU 0"}}
    for number, (stream, launched, start, duration) in enumerate(tasks, 1):
        yield naming(f"Stream {stream}", 3, stream)
        yield complete("Node@launch", launched, 1, None, 40, 8, connection_id=number)
        yield complete("gemm", start, duration, None, 3, stream, connection_id=number)
        yield complete("Computing", start, duration, None, 50, 0)


def tensorflow(tasks):
    yield naming("/job:localhost/replica:0/task:0/device:GPU:0 Compute", 100)
    yield naming("/device:GPU:0/stream:all Compute", 101)
    for stream, launched, start, duration in tasks:
        yield naming(f"/device:GPU:0/stream:{stream} Compute", stream)
        yield complete("MatMul", launched, 1, "Op", 100, 0)
        yield from (complete("gemm", start, duration, "Op", pid, 0) for pid in (stream, 101))


PRODUCERS = [xpu, xla, ascend, tensorflow]
TASKS = [(7, 10, 50, 20), (7, 20, 70, 20), (8, 30, 60, 20), (7, 200, 210, 20)]


def device_rows(trace):
    rows = tickline.summarize(trace).to_dict()["rows"]
    return [(row["name"], row["count"], row["total_ns"]) for row in rows if row["side"] == "device"]


@pytest.mark.parametrize("producer", PRODUCERS)
def test_each_task_counts_once_on_its_stream(load, producer):
    trace = load(list(producer(TASKS)))
    assert queue_figures(trace, *QUEUE) == [(0, 7, 3, 60_000), (0, 8, 1, 20_000)]
    assert device_rows(trace) == [("gemm", 4, 80_000)]
    assert len(tickline.summarize(trace)) == 2  # the other row is that of the launches
    assert note_counts(trace).keys() <= {"not_work"}


@pytest.mark.parametrize("producer", [xpu, xla, ascend])
def test_tasks_are_tied_to_their_launches(load, producer):
    trace = load(list(producer(TASKS)))
    assert queue_figures(trace, *LAUNCHES) == [(1, 1), (3, 2)]
    assert tickline.queue_depth(trace).to_dict()["devices"][0]["starved_ns"] == 110_000


@st.composite
def schedules(draw):
    ends, tasks = {}, []
    plans = st.tuples(st.integers(1, 3), st.integers(0, 40), st.integers(1, 30))
    for number, (stream, wait, duration) in enumerate(draw(st.lists(plans, min_size=1)), 1):
        start = max(10 * number + wait, ends.get(stream, 0))
        ends[stream] = start + duration
        tasks.append((stream, 10 * number, start, duration))
    return tasks


@pytest.mark.parametrize("producer", PRODUCERS)
@settings(max_examples=25)
@given(tasks=schedules(), shuffler=st.randoms(use_true_random=False))
def test_any_schedule_in_any_order_reads_as_kinetos(tmp_path_factory, producer, tasks, shuffler):
    path = tmp_path_factory.getbasetemp() / "dialect.json"
    keys = QUEUE if producer is tensorflow else QUEUE + LAUNCHES
    expected = queue_figures(tickline.load(write_trace(path, list(kineto(tasks)))), *keys)
    events = list(producer(tasks))
    shuffler.shuffle(events)
    assert queue_figures(tickline.load(write_trace(path, events)), *keys) == expected


def as_pairs(events):
    for event in events:
        if event["ph"] == "X":
            yield event | {"ph": "B"}
            yield event | {"ph": "E", "ts": event["ts"] + event["dur"], "args": {}}
        else:
            yield event


def with_quoted_numbers(events):
    return [{k: str(v) if isinstance(v, int) else v for k, v in x.items()} for x in events]


VARIATIONS = {
    "gzip": lambda events: gzip.compress(json.dumps(events).encode()),
    "utf-16": lambda events: json.dumps({"traceEvents": events}).encode("utf-16"),
    "windows": lambda events: "\ufeff" + json.dumps(events, indent=2).replace("\n", "\r\n"),
    "sorted keys": lambda events: json.dumps(events, sort_keys=True),
    "left open": lambda events: json.dumps(events)[:-1],
    "quoted numbers": with_quoted_numbers,
    "begins and ends": lambda events: list(as_pairs(events)),
    "names last": lambda events: sorted(events, key=lambda event: event["ph"] == "M"),
}


@pytest.mark.parametrize("producer", PRODUCERS)
@pytest.mark.parametrize("variation", VARIATIONS)
def test_the_form_of_a_file_does_not_change_its_answers(load, producer, variation):
    events = list(producer(TASKS))
    assert answers_of(load(VARIATIONS[variation](events))) == answers_of(load(events))


@pytest.mark.parametrize("producer", PRODUCERS)
def test_an_export_keeps_the_answers(load, tmp_path, producer):
    trace = load(list(producer(TASKS)))
    tickline.export(trace, tmp_path / "again.json")
    again = tickline.load(tmp_path / "again.json")
    assert answers_of(again) == answers_of(trace)
    assert note_counts(again) == note_counts(trace)


def test_copies_have_their_direction_and_size(load):
    details = "kind_src:pinned kind_dst:device size:4096 dest:0 async:1"
    trace = load(
        [
            *xla(TASKS),
            complete("MemcpyH2D", 300, 2, None, 1, 7, memcpy_details=details),
            complete("MemcpyD2H", 310, 3, None, 1, 7),
            complete("memcpy32_post", 320, 1, None, 1, 7),
            complete("cuMemcpyHtoDAsync", 290, 1, None, 701, 8, memcpy_details=details),
        ]
    )
    assert copy_figures(trace) == {"HtoD": (1, 4096, 2000), "DtoH": (1, 0, 3000)}
    on_xpu = kernel_event(0, 5, 1, "Memcpy M2D (MEMORY(Unknown) -> DEVICE)", "gpu_memcpy", bytes=8)
    assert copy_figures(load([on_xpu])) == {"HtoD": (1, 8, 5000)}


def test_the_empty_entry_that_ends_xprofs_files_is_no_loss(load):
    assert "no_phase" not in note_counts(load([*xla(TASKS), {}]))
    assert note_counts(load([*xla(TASKS), {"name": "lost"}]))["no_phase"] == 1
    assert note_counts(load([7, *xla(TASKS), {}]))["no_phase"] == 1


def test_ascend_marks_steps_and_admits_that_it_hides_its_collectives(load):
    trace = load(
        [
            *ascend(TASKS),
            *(naming("Step Trace(Model ID:2)", 3, 500), naming("HCCL", 60)),
            complete("Iteration 4", 40, 200, "Iteration Time", 3, 500),
            complete("FP_BP Time 4", 40, 100, "FP_BP Time", 3, 500),
            complete("AllReduce", 60, 20, None, 60, 0),
        ]
    )
    (step,) = tickline.steps(trace).to_dict()["steps"]
    assert (step["step"], step["total_ns"], step["device_ns"]) == (4, 200_000, 60_000)
    assert "No collectives" not in str(tickline.collectives(trace))
    assert "collectives_unrecognised" in note_counts(trace)


def test_an_id_that_two_processes_use_ties_no_task_to_either(load):
    other = complete("Node@launch", 0, 1, None, 41, 8, connection_id=1)
    assert queue_figures(load([*ascend(TASKS), other]), "tasks", "matched") == [(1, 1), (3, 2)]


@pytest.mark.parametrize("other", ["/device:GPU:0", "node-2 /device:GPU:1"])
def test_devices_of_two_jobs_or_machines_are_not_mixed_up(load, other):
    second = [naming(other, 2), naming("Stream #7", 2, 7), complete("gemm", 55, 9, None, 2, 7)]
    trace = load([*xla(TASKS), *second])
    assert queue_figures(trace) == []
    assert "device_work_unrecognised" in note_counts(trace)


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        *(("", {}), ("Stream\xa0#9", {})),
        *((name, {"correlation_id": 99}) for name in ("", "Stream\xa0#9", "Lane 9")),
    ],
)
def test_a_stream_under_another_name_is_not_taken_to_restate_the_rest(load, name, ids):
    trace = load([*xla(TASKS), naming(name, 1, 9), complete("gemm", 0, 5, None, 1, 9, **ids)])
    assert note_counts(trace) == {"device_work_unrecognised": 1, "not_work": 4}


def test_real_jax_on_eight_gpus(device_traces):
    trace = tickline.load(device_traces / "xla-mi300.json.gz")
    queues = queue_figures(trace, "tasks", "matched")
    assert (len(queues), *map(sum, zip(*queues, strict=True))) == (11, 235, 235)
    assert sum(total for _, _, total in device_rows(trace)) == 28_137_077
    assert note_counts(trace).keys() == {"not_work"}


def test_real_ascend(device_traces):
    trace = tickline.load(device_traces / "ascend.json.gz")
    assert queue_figures(trace, "tasks") == [(4,), (82,), (82,), (82,), (96,), (144,)]
    assert [count for count, _, _ in copy_figures(trace).values()] == [29]
    rows = tickline.summarize(trace).to_dict()["rows"]
    assert {x["name"] for x in rows if x["side"] == "host"} == {"GE@Infer", "Model@ModelExecute"}
    assert "pinned" not in str(tickline.explain(trace))


def test_real_tensorflow(device_traces):
    trace = tickline.load(device_traces / "tensorflow-gpu.json.gz")
    assert queue_figures(trace, "tasks", "busy_ns") == [(2, 4000), (4, 55_000), (38, 698_000)]
    assert copy_figures(trace)["HtoD"] == (4, 0, 55_000)
    assert note_counts(trace) == {"not_work": 44}


@pytest.mark.parametrize("name", ["xla-mi300", "ascend", "tensorflow-gpu", "ibm-aiu"])
def test_an_export_of_a_real_trace_keeps_the_answers(device_traces, tmp_path, name):
    trace = tickline.load(device_traces / f"{name}.json.gz")
    tickline.export(trace, tmp_path / "again.json")
    again = tickline.load(tmp_path / "again.json")
    assert answers_of(again) == answers_of(trace)
    assert tickline.steps(again).steps == tickline.steps(trace).steps
    assert note_counts(again) == note_counts(trace)
