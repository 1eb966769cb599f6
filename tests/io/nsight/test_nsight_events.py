"""What each table of an Nsight Systems export becomes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tickline
from support.nsight import CUPTI, Export, global_id
from support.traces import (
    answers_of,
    copy_figures,
    kernel_event,
    launch_event,
    note_counts,
    queue_figures,
    rows_by_name,
    spans_of,
    write_trace,
)
from tickline._io.nsight import database
from tickline._model.trace import timeline_of


@pytest.fixture
def read(tmp_path):
    return lambda export: tickline.load(export.save(tmp_path / "report.sqlite"))


def test_a_range_is_charged_the_kernel_that_was_launched_in_it(read):
    trace = read(Export().nvtx(0, 100, "forward").call(10, 15, 1).kernel(200, 230, 1))
    assert spans_of(trace) == [("forward", 0, 100), ("cudaLaunchKernel", 10, 5), ("gemm", 200, 30)]
    assert rows_by_name(tickline.summarize(trace))["forward"]["device_ns"] == 30
    assert trace.notes == []


def test_a_correlation_id_counts_only_within_its_process(read):
    export = Export().call(10, 15, 1, pid=10).kernel(50, 60, 1, pid=10).kernel(55, 75, 1, pid=11)
    assert queue_figures(read(export), "busy_ns", "matched") == [(10, 1), (20, 0)]


def test_copies_and_memsets(read):
    export = Export().task("MEMSET", 40, 45, 4, bytes=99, memKind=2)
    for start, kind in [(0, 1), (10, 1), (20, 8), (30, 77)]:
        export.task("MEMCPY", start, start + 4, start, bytes=2**33, copyKind=kind)
    export.row("ENUM_CUDA_MEMCPY_OPER", id=77, name="CUDA_MEMCPY_KIND_UVM_DTOH")
    trace = read(export)
    expected = {"HtoD": (2, 2**34, 8), "DtoD": (1, 2**33, 4), "DtoH": (1, 2**33, 4)}
    assert copy_figures(trace) == expected
    assert spans_of(trace)[-1] == ("Memset (Device)", 40, 5)


def test_each_form_of_nvtx_event(read):
    export = Export()
    export.nvtx(0, 10, None, textId=export.string("registered"))
    export.nvtx(10, 20, "aten::mm, seq = 3, op_id = 17").nvtx(20, 30, "handed on", kind=60)
    export.nvtx(30, None, "never popped").nvtx(35, None, "a mark", kind=34)
    export.nvtx(0, None, "a domain", kind=75).kernel(0, 50, 1)
    trace = read(export)
    assert {name: duration for name, _, duration in spans_of(trace)} == {
        **{"registered": 10, "aten::mm": 10, "handed on": 10},
        **{"never popped": 20, "gemm": 50},
    }
    assert timeline_of(trace).marks.start.tolist() == [35]
    assert note_counts(trace) == {"clipped_spans": 1}


def test_ranges_that_torch_names_after_steps_are_steps(read):
    export = Export().call(5, 6, 1).kernel(10, 70, 1)
    export.nvtx(0, 100, "ProfilerStep#1, op_id = 1").nvtx(100, 190, "ProfilerStep#2")
    steps = tickline.steps(read(export)).to_dict()["steps"]
    assert [(x["step"], x["total_ns"], x["device_ns"]) for x in steps] == [(1, 100, 60), (2, 90, 0)]


def test_threads_and_processes_have_their_names(read):
    export = Export().call(0, 1, 1, tid=10).call(0, 1, 2, tid=11)
    export.row("PROCESSES", globalPid=global_id(10), name="train")
    for tid in (10, 11):
        export.row("ThreadNames", globalTid=global_id(10, tid), nameId=export.string("python"))
    tracks = timeline_of(read(export.nvtx(0, None, "loader", kind=39, tid=11))).tracks
    assert [(x.process.pid, x.process.name, x.tid, x.name) for x in tracks] == [
        (10, "train", 10, "python"),
        (10, "train", 11, "loader"),
    ]


def test_a_wait_for_another_stream_is_replayed(tmp_path):
    export = Export().call(0, 10, 1).kernel(100, 1100, 1, "first", stream=7)
    export.call(10, 20, 2, "cudaEventRecord_v3020").call(20, 30, 3, "cudaStreamWaitEvent_v3020")
    export.row(
        CUPTI + "CUDA_EVENT", globalPid=global_id(10), correlationId=2, streamId=7, eventId=5
    )
    export.task("SYNCHRONIZATION", 22, 23, 3, stream=8, syncType=2, eventId=5)
    export.call(30, 40, 4).kernel(1100, 1200, 4, "second", stream=8)
    path = export.save(tmp_path / "report.sqlite")
    answer = tickline.what_if(path, scale={"first": 0.5}).to_dict()
    assert answer["baseline_ns"] - answer["predicted_ns"] == 500
    assert "inferred_waits" not in [note["code"] for note in answer["notes"]]
    assert queue_figures(path, "tasks") == [(1,), (1,)]


def test_a_graph_that_was_traced_whole_is_one_task(read):
    export = Export().call(0, 5, 1, "cudaGraphLaunch").task("GRAPH_TRACE", 10, 90, 1, graphId=2)
    trace = read(export)
    assert queue_figures(trace, "tasks", "matched", "busy_ns") == [(1, 1, 80)]
    assert note_counts(trace) == {"graphs_as_tasks": 1}


def test_tables_of_other_events_are_named(read):
    export = Export().nvtx(0, 9, "frame").row("VULKAN_WORKLOAD", start=0, end=5)
    trace = read(export.row('x"; DROP TABLE StringIds; --', start=0))
    assert note_counts(trace) == {"tables_not_read": 2, "device_work_unrecognised": 1}
    assert "DROP TABLE" in trace.notes[0].message
    assert "No queues" not in str(tickline.queue_depth(trace))


def test_rows_with_impossible_times_are_counted(read):
    export = Export().kernel(-5, 5, 1).kernel(9, 3, 2).kernel(9, None, 3)
    trace = read(export.kernel(None, 3, 4).kernel(2**63 - 2, 2**63 - 1, 5))
    assert spans_of(trace) == [("gemm", -5, 10)]
    assert note_counts(trace) == {"bad_time": 2, "bad_duration": 2}


def test_names_are_only_text(read):
    name = 'a,b\'); "é" \n 模型'
    export = Export().nvtx(0, 1, name).nvtx(1, 2, b"\xff").kernel(2, 3, 1, name)
    export.task("KERNEL", 3, 4, 2, demangledName=404)
    names = [name for name, _, _ in spans_of(read(export))]
    assert names == [name, "\ufffd", name, "(missing string 404)"]


@settings(max_examples=40)
@given(
    plans=st.lists(
        st.tuples(st.integers(0, 2), st.integers(7, 8), st.integers(0, 40), st.integers(1, 30)),
        min_size=1,
    ),
    shuffler=st.randoms(use_true_random=False),
)
def test_any_job_in_any_order_and_chunks_reads_as_kinetos(tmp_path_factory, plans, shuffler):
    export, events, ends, counts = Export(), [], {}, [0, 0, 0]
    for number, (device, stream, wait, duration) in enumerate(plans, 1):
        start = max(10 * number + wait, ends.get((device, stream), 0))
        ends[device, stream] = end = start + duration
        counts[device] += 1
        where = {"pid": 10 + device, "device": device, "stream": stream}
        export.call(10_000 * number, 10_000 * number + 1000, counts[device], pid=10 + device)
        export.kernel(1000 * start, 1000 * end, counts[device], **where)
        kernel = kernel_event(start, duration, number, stream=stream)
        kernel["pid"] = kernel["args"]["device"] = device
        events += [launch_event(10 * number, number), kernel]
    for rows in export.tables.values():
        shuffler.shuffle(rows)

    folder = tmp_path_factory.getbasetemp()
    keys = "device", "stream", "tasks", "matched", "max_depth", "busy_ns", "idle_ns"
    expected = queue_figures(write_trace(folder / "kineto.json", events), *keys)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "_CHUNK_ROWS", 3)
        assert queue_figures(export.save(folder / "any.sqlite"), *keys) == expected


def test_a_real_export_of_two_processes(device_traces):
    trace = tickline.load(device_traces / "nsight-h100.sqlite")
    assert queue_figures(trace, "device", "tasks", "matched", "busy_ns") == [
        (0, 2184, 1046, 962_890_247),
        (1, 2184, 1046, 962_810_705),
    ]
    assert {kind: figures[:2] for kind, figures in copy_figures(trace).items()} == {
        "HtoD": (450, 50_950_507_584),
        "DtoH": (4, 18),
        "DtoD": (450, 59_368_472_576),
    }
    assert len(trace) == 2 * 2184 + 5796 + 16_782  # tasks, calls and ranges
    assert tickline.explain(trace).findings[0].code == "copies"


def test_an_export_of_it_keeps_the_answers(device_traces, tmp_path):
    trace = tickline.load(device_traces / "nsight-h100.sqlite")
    tickline.export(trace, tmp_path / "again.json")
    assert answers_of(tickline.load(tmp_path / "again.json")) == answers_of(trace)


def test_perfetto_opens_an_export_of_it(device_traces, tmp_path, perfetto):
    tickline.export(tickline.load(device_traces / "nsight-h100.sqlite"), tmp_path / "a.pftrace")
    (rows,) = perfetto(tmp_path / "a.pftrace", "SELECT id FROM slice WHERE name LIKE 'Memcpy %'")
    assert len(rows) == 904
