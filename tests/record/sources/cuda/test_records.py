"""Records from the stand-in, through the real callbacks and decoder, to tables and files."""

import importlib.util
import itertools
import json
import os
import time
from ctypes import c_uint64
from pathlib import Path

import pytest

import tickline
from support.folders import TESTS
from support.preloading import preloading
from support.recording import counts, mark, on_thread, run_script, spans


def rows(trace):
    return {row["name"]: row for row in tickline.summarize(trace).to_dict()["rows"]}


def notes(trace):
    return {note.code: note.count for note in trace.notes if note.code != "empty"}


def exported(profile):
    profile.export_chrome_trace("trace.json")
    return json.loads(Path("trace.json").read_text())["traceEvents"]


def test_kernels_are_charged_to_the_span_that_launched_them(cupti):
    with cupti.profile() as profile:
        with tickline.span("outer"):
            with tickline.span("inner"):
                cupti.launch_now("_Z3addPfi", start=100, end=1100)
            cupti.launch_now("triton_fused", start=100, end=400, call="cuLaunchKernel")
            cupti.call("cudaGetDevice", 10, 12)

    assert {name: row["device_ns"] for name, row in rows(profile.trace).items()} == {
        **{"outer": 1300, "inner": 1000, "cudaLaunchKernel": 1000, "cuLaunchKernel": 300},
        **{"add(float*, int)": 1000, "triton_fused": 300},
    }
    table = profile.key_averages().table(sort_by="cuda_time_total")
    assert all(
        name in table for name in ("Self CUDA", "Self CUDA %", "CUDA total", "CUDA time avg")
    )
    assert "Self CUDA time total: 1.300us" in table
    assert notes(profile.trace) == {}


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
def test_kernels_are_charged_to_torchs_operators(cupti):
    import torch

    library = torch.library.Library("demo", "DEF")
    library.define("scale(Tensor x) -> Tensor")
    library.impl("scale", lambda x: cupti.launch_now("scale_kernel") or x, "CPU")
    with cupti.profile() as profile, torch.profiler.record_function("layer"):
        torch.ops.demo.scale(torch.ones(1))

    charged = {name for name, row in rows(profile.trace).items() if row["device_ns"] == 10}
    assert charged == {"layer", "demo::scale", "cudaLaunchKernel", "scale_kernel"}
    (operator,) = (event for event in profile.events() if event.name == "demo::scale")
    assert operator.device_time_total == 0.01


def test_each_thread_gets_its_own_launches_on_the_default_clock(cupti):
    del os.environ["TICKLINE_CLOCK"]

    def work(name):
        for _ in range(200):
            with tickline.span(name):
                cupti.take_time(1000)
                cupti.launch(f"{name} kernel", start=1000, end=5000)

    with cupti.profile() as profile:
        work("main")
        on_thread(work, "other")

    table = rows(profile.trace)
    for name in ("main", "other"):
        assert table[name]["device_ns"] == table[f"{name} kernel"]["total_ns"] > 0


def test_queue_depth_and_idle_time_on_several_streams_and_devices(cupti):
    with cupti.profile() as profile:
        cupti.take_time()
        for at, start in ((10, 50), (20, 70), (30, 90), (40, 110), (200, 210)):
            cupti.launch("main", at, start, start + 20)
        cupti.launch("side", 46, 60, 80, stream=13)
        cupti.device = 1
        cupti.launch("far", 300, 310, 350)

    report = tickline.queue_depth(profile.trace).to_dict()
    keys = "device", "stream", "matched", "max_depth", "busy_ns", "idle_ns"
    assert [tuple(queue[key] for key in keys) for queue in report["queues"]] == [
        (0, 7, 5, 4, 100, 80),
        (0, 13, 1, 1, 20, 0),
        (1, 7, 1, 1, 40, 0),
    ]
    assert [report["devices"][0][key] for key in ("starved_ns", "latency_ns")] == [70, 10]


def test_one_graph_launch_owns_all_of_its_tasks(cupti):
    with cupti.profile() as profile, tickline.span("replay"):
        cupti.take_time()
        cupti.graph = 9
        launch = cupti.call("cudaGraphLaunch", 0, 5)
        for start in (10, 20, 30):
            cupti.task("kernel", launch, 7, start, start + 10, b"node", 0)
        cupti.task("fill", launch, 7, 40, 45, c_uint64(64))

    (queue,) = tickline.queue_depth(profile.trace).to_dict()["queues"]
    assert (queue["matched"], queue["max_depth"]) == (4, 4)
    table = rows(profile.trace)
    assert table["replay"]["device_ns"] == table["cudaGraphLaunch"]["device_ns"] == 35
    assert [
        e["args"]["graph id"] for e in exported(profile) if "graph id" in e.get("args", ())
    ] == [9] * 4


def test_every_kind_of_copy_has_its_name_and_bytes(cupti):
    directions = ["HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH"]
    with cupti.profile() as profile:
        cupti.take_time()
        for number in range(1, 10):
            call = cupti.call("cudaMemcpyAsync", number, number + 1)
            size = c_uint64(number << 32)
            cupti.task("copy", call, 7, 100 * number, 100 * number + 50, size, number, 1, 3)
        cupti.task(
            "copy", cupti.call("cudaMemcpyAsync", 15, 16), 7, 990, 995, c_uint64(1), 99, 2, 99
        )
        cupti.task("peer_copy", cupti.call("cudaMemcpyAsync", 20, 21), 7, 1000, 1100, c_uint64(500))
        cupti.task("fill", cupti.call("cudaMemsetAsync", 30, 31), 7, 1100, 1200, c_uint64(64))

    moved = {e["name"]: e["args"] for e in exported(profile) if "bytes" in e.get("args", ())}
    assert {name: args["bytes"] for name, args in moved.items()} == {
        **{f"Memcpy {d} (Pageable -> Device)": n << 32 for n, d in enumerate(directions, 1)},
        "Memcpy Unknown (Pinned -> Unknown)": 1,
        "Memcpy PtoP (Device -> Device)": 500,
        "Memset (Device)": 64,
    }
    peer = moved["Memcpy PtoP (Device -> Device)"]
    assert (peer["fromDevice"], peer["toDevice"], peer["memory bandwidth (GB/s)"]) == (0, 1, 5)
    (queue,) = tickline.queue_depth(profile.trace).to_dict()["queues"]
    assert queue["matched"] == 12


def test_an_export_is_in_kinetos_dialect_and_reads_back(cupti):
    with cupti.profile() as profile, tickline.span("step"):
        cupti.take_time()
        # Before any task has told which device the context is on.
        cupti.task("wait_for", cupti.call("cudaStreamSynchronize", 0, 8), 7, 1, 7)
        cupti.launch("scale", 10, 20, 50)
        cupti.task("wait_for", cupti.call("cuCtxSynchronize", 30, 60), -1, 31, 59)

    events = exported(profile)
    (kernel,) = (event for event in events if event.get("cat") == "kernel")
    assert kernel["args"] == {
        **{"grid": [2, 3, 4], "block": [32, 8, 1], "registers per thread": 40},
        **{"shared memory": 1024, "context": 1, "device": 0, "stream": 7, "correlation": 2},
    }
    assert sorted(e["ph"] for e in events if e.get("cat") == "ac2g") == ["f", "s"]
    waits = {e["name"]: e["dur"] for e in events if e["name"] in ("Stream Sync", "Context Sync")}
    assert waits == {"Stream Sync": 0.006, "Context Sync": 0.028}
    assert rows(tickline.load("trace.json")) == rows(profile.trace)
    assert rows(profile.trace)["step"]["device_ns"] == 30  # a wait is not work


def test_calls_that_only_ask_are_not_even_collected(cupti):
    with cupti.profile() as profile:
        cupti.take_time()
        for name in ("cuKernelGetName", "cuCtxGetDevice", "cuEventQuery", "cudaGetDevice"):
            cupti.call(name, 0, 5)
        cupti.call("cuMemcpyHtoD", 10, 15)
    assert (counts(profile.trace), cupti.records_written) == ({"cuMemcpyHtoD": 1}, 1)


def wait_on_events(cupti):
    """Event 3 is recorded twice, and its first record comes after the wait for it."""
    cupti.launch_now("kernel")
    first = cupti.call("cudaEventRecord", 100, 105)
    cupti.task("wait_for_event", cupti.call("cudaStreamWaitEvent", 110, 115), 13, 111, 114, 3)
    cupti.library.record_event(cupti.call("cudaEventRecord", 120, 125), 9, 3)
    cupti.task("wait_for_event", cupti.call("cudaEventQuery", 130, 135), -1, 131, 134, 3)
    cupti.task("wait_for", cupti.call("cudaStreamQuery", 136, 139), 7, 137, 138)
    cupti.task("wait_for_event", cupti.call("cudaEventSynchronize", 140, 145), -1, 141, 144, 3)
    cupti.task("wait_for_event", cupti.call("cudaEventSynchronize", 150, 155), -1, 151, 154, 4)
    cupti.library.cuptiActivityFlushAll(0)
    cupti.library.record_event(first, 7, 3)


def assert_waits_name_their_events(events):
    events = sorted(events, key=lambda event: event.get("ts", 0))
    first, second = (e["args"]["correlation"] for e in events if e["name"] == "cudaEventRecord")
    keys = "cuda_sync_kind", "stream", "wait_on_stream", "wait_on_cuda_event_id"
    waits = [e["args"] for e in events if e.get("cat") == "cuda_sync"]
    assert [[*map(w.get, keys), w["wait_on_cuda_event_record_corr_id"]] for w in waits] == [
        ["Stream Wait Event", 13, 7, 3, first],
        ["Event Sync", -1, 9, 3, second],
        ["Event Sync", -1, -1, 4, -1],
    ]


def test_waits_name_the_event_that_they_wait_on_and_queries_are_no_waits(cupti):
    with cupti.profile() as profile:
        wait_on_events(cupti)
    assert_waits_name_their_events(exported(profile))


def test_a_childs_waits_name_its_own_calls(cupti):
    program = f"""
        import sys, threading
        sys.path[:0] = {[os.path.dirname(__file__), str(TESTS)]!r}
        from stand_in import StandIn
        from test_records import wait_on_events

        cupti = StandIn({cupti.path!r})
        import cupy
        cupti.until(lambda: threading.active_count() == 1)
        wait_on_events(cupti)
    """
    Path("cupy.py").touch()
    with cupti.profile(children="all") as profile:
        run_script(Path.cwd(), program)
    assert_waits_name_their_events(exported(profile))


def test_launches_find_their_spans_on_every_clock_that_cupti_may_use(cupti):
    for ours, theirs in itertools.product(("monotonic", ""), ("is_wsl", "stamps_cycles", "device")):
        os.environ["TICKLINE_CLOCK"] = ours
        cupti.is_wsl = cupti.stamps_cycles = 0
        setattr(cupti, theirs, 1)
        with cupti.profile() as profile:
            for _ in range(50):
                with tickline.span("launcher"):
                    time.sleep(0.0001)
                    cupti.launch_now("kernel", start=1000, end=5000)
                time.sleep(0.005)
        table = rows(profile.trace)
        assert table["launcher"]["device_ns"] == table["kernel"]["total_ns"] > 0
        assert (table["kernel"]["count"], notes(profile.trace)) == (50, {})


def record_with_settable_clock(cupti, program):
    env = preloading(Path(__file__).with_name("settable_clock.cpp"), Path.cwd())
    start = f"""
        import ctypes, sys, time, tickline
        sys.path.insert(0, {os.path.dirname(__file__)!r})
        from stand_in import StandIn

        cupti = StandIn({cupti.path!r})
        seconds_added = ctypes.c_int.in_dll(ctypes.CDLL(None), "seconds_added")
    """
    run_script(Path.cwd(), start + program, env=env)
    return tickline.load("capture")


def test_setting_the_wall_clock_is_noted_and_later_work_keeps_its_place(cupti):
    program = """
        with cupti.profile(capture_dir="capture"):
            seconds_added.value = -3600
            with tickline.span("later"):
                cupti.take_time()
                cupti.launch_now("kernel", start=100, end=1100)
    """
    trace = record_with_settable_clock(cupti, program)
    assert (rows(trace)["later"]["device_ns"], notes(trace)) == (1000, {"cuda_clock_set": 1})


def test_work_from_either_side_of_a_suspend_keeps_its_place(cupti):
    """To CUPTI's records, a suspend is a leap of the wall clock."""
    program = """
        with cupti.profile(capture_dir="capture"):
            for name in ("before", "after"):
                with tickline.span(name):
                    cupti.launch_now("kernel", start=100, end=1100)
                    time.sleep(0.001)
                seconds_added.value = 3600
    """
    trace = record_with_settable_clock(cupti, program)
    table = rows(trace)
    assert (table["before"]["device_ns"], table["after"]["device_ns"]) == (1000, 1000)
    assert notes(trace) == {}


def test_dropped_unstamped_and_mistimed_records_reach_the_notes(cupti):
    cupti.dropped = 1000  # an earlier subscriber's
    with cupti.profile() as profile:
        for _ in range(40):
            cupti.launch_now("good")
        for _ in range(5):
            cupti.launch_now("bad", start=None, end=None)
            cupti.call("cudaLaunchKernel", 10, 15)
        cupti.launch_now("backwards", start=30, end=20)
        cupti.launch_now("on another clock", start=10**17, end=10**17 + 5)
        cupti.dropped = 5
        cupti.library.invalid_record()

    assert counts(profile.trace) == {"good": 40, "cudaLaunchKernel": 52}
    lost = {"cuda_dropped": 5, "cuda_unstamped": 5, "cuda_mistimed": 2, "cuda_unreadable": 1}
    assert notes(profile.trace) == lost
    assert notes(tickline.queue_depth(profile.trace)) == {**lost, "launches_without_task": 12}


def test_a_late_buffer_is_noted_and_kept_out_of_the_next_profile(cupti):
    cupti.keeps_buffer = 1
    with cupti.profile() as first:
        cupti.launch_now("early")
    with cupti.profile() as second:
        cupti.launch_now("later")
        cupti.keeps_buffer = 0

    assert (counts(first.trace), notes(first.trace)) == ({}, {"cuda_unreturned": 1})
    assert (counts(second.trace), notes(second.trace)) == ({"cudaLaunchKernel": 1, "later": 1}, {})


def test_an_empty_buffer_that_cupti_keeps_is_no_loss(cupti):
    cupti.keeps_empty_buffer = 1
    for _ in range(3):
        with cupti.profile() as profile:
            cupti.launch_now("kernel")
        assert (counts(profile.trace)["kernel"], notes(profile.trace)) == (1, {})


def test_a_buffer_that_comes_back_between_profiles_is_harmless(cupti):
    cupti.keeps_buffer = 1
    with cupti.profile():
        cupti.launch_now("early")
    cupti.keeps_buffer = 0
    cupti.library.cuptiActivityFlushAll(1)
    with cupti.profile() as profile:
        mark("host")
    assert (counts(profile.trace), notes(profile.trace)) == ({"host": 1}, {})


def test_many_buffers_arrive_whole(cupti):
    with cupti.profile() as profile:
        cupti.library.launch_many(100_000)
    assert counts(profile.trace) == {"cudaLaunchKernel": 100_000, "many": 100_000}
    assert notes(profile.trace) == {}


def test_records_count_against_max_bytes(cupti):
    for on_full, code in (("drop", "dropped_spans"), ("overwrite", "overwritten_spans")):
        with cupti.profile(max_bytes=1 << 18, on_full=on_full) as profile:
            cupti.library.launch_many(20_000)
        assert 0 < len(profile.trace) < (1 << 18) // 56
        assert notes(profile.trace) == {code: 40_000 - len(profile.trace)}


def test_buffers_do_not_pile_up_behind_a_stalled_decoder(cupti):
    with cupti.profile(max_bytes=1 << 22) as profile:
        cupti.stalls_decoder = 1
        cupti.library.launch_many(20_000)
        cupti.stalls_decoder = 0
    assert 0 < len(profile.trace) < 8_000
    assert notes(profile.trace) == {"cuda_overflowed": 40_000 - len(profile.trace)}


def test_a_kernel_belongs_to_the_step_that_launched_it(cupti):
    with cupti.profile(schedule=tickline.schedule(wait=0, warmup=1, active=3, repeat=1)) as profile:
        for step in range(4):
            cupti.launch_now(f"kernel {step}", runs_on=1)
            assert cupti.syncs == 0
            profile.step()

    assert cupti.syncs == 1
    kernels = dict.fromkeys(("kernel 1", "kernel 2", "kernel 3"), 1)
    assert counts(profile.trace) == {"ProfilerStep*": 3, "cudaLaunchKernel": 3, **kernels}
    raw = {row["name"]: row for row in tickline.summarize(profile.trace, True).to_dict()["rows"]}
    for step in (1, 2, 3):
        (kernel,) = spans(profile.trace, f"kernel {step}")
        assert kernel["end_ns"] > spans(profile.trace, "ProfilerStep#3")[0]["end_ns"]
        assert raw[f"ProfilerStep#{step}"]["device_ns"] == kernel["duration_ns"]


def test_device_memory_has_its_columns(cupti):
    with cupti.profile() as profile, tickline.span("allocate"):
        importer = tickline._recorder.Importer()
        cupti.launch_now("zero")
        importer.allocation("[memory]", time.time_ns(), os.getpid(), 3 << 20, 0)
        cupti.take_time()
    table = profile.key_averages().table()
    assert "Self CUDA Mem" in table
    assert "3.00 MB" in table
