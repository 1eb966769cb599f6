"""torch's work on real devices."""

import json

import pytest

import tickline
from support.gpu import (
    NEEDS_GPU,
    cuda_notes,
    device_time,
    device_work,
    events_of,
    kernels_named,
    run_on_gpu,
)

pytestmark = NEEDS_GPU

PROGRAM = """
import torch
from {module} import ProfilerActivity, profile, record_function

small = torch.ones(16, device="cuda")
large = torch.ones(4096, 4096, device="cuda")
{setup}

def work():
    with record_function("work"):
        {work}

work()
torch.cuda.synchronize()
with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA], profile_memory=True) as prof:
    work()
prof.export_chrome_trace("trace.json")
print(prof.key_averages().table())
"""

MIXED_SETUP = """
host, pinned = torch.ones(1 << 18), torch.ones(1 << 16).pin_memory()
side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    small.mul_(1).add_(0)

def mixed():
    (large @ large).relu().sum().item()
    host.cuda().clone().cpu()
    with torch.cuda.stream(side):
        pinned.cuda(non_blocking=True).sin()
    graph.replay()
"""


def profiled(folder, work, setup="", module="tickline.profiler"):
    """The trace's path and the printed table."""
    folder = folder / module
    source = PROGRAM.format(module=module, setup=setup, work=work)
    return folder / "trace.json", run_on_gpu(folder, source)


def queues_of(path):
    report = tickline.queue_depth(tickline.load(path)).to_dict()
    (device,) = (device for device in report["devices"] if device["device"] == 0)
    return max(report["queues"], key=lambda queue: queue["tasks"]), device


def test_kernels_counts_and_bytes_equal_torchs(tmp_path):
    ours, _ = profiled(tmp_path, "mixed()", MIXED_SETUP)
    theirs, _ = profiled(tmp_path, "mixed()", MIXED_SETUP, "torch.profiler")
    assert device_work(ours) == device_work(theirs)
    assert ("Memcpy HtoD (Pageable -> Device)", 1 << 20, "None") in device_work(ours)


def test_all_device_time_is_charged_to_the_scope_and_nothing_is_lost(tmp_path):
    path, table = profiled(tmp_path, "mixed()", MIXED_SETUP)
    summary = tickline.summarize(tickline.load(path)).to_dict()
    on_device = sum(row["total_ns"] for row in summary["rows"] if row["side"] == "device")
    (scope,) = (row for row in summary["rows"] if row["name"] == "work")
    assert scope["device_ns"] == on_device > 0
    assert not [note for note in summary["notes"] if "cuda_" in str(note)]
    assert "Self CUDA %" in table
    assert "Self CUDA Mem" in table


def test_a_launch_bound_loop_starves_the_device(tmp_path):
    path, _ = profiled(tmp_path, "for _ in range(2000): small.add_(1); sum(range(2000))")
    queue, device = queues_of(path)
    assert queue["matched"] == 2000
    assert queue["mean_depth"] < 2
    assert device["starved_ns"] > device["busy_ns"]


def test_a_compute_bound_loop_builds_a_deep_queue(tmp_path):
    path, _ = profiled(tmp_path, "for _ in range(100): large @ large")
    queue, device = queues_of(path)
    assert queue["max_depth"] >= 50
    assert device["starved_ns"] < device["busy_ns"] / 10


def test_a_default_profile_sees_cuda_start_and_leaves_earlier_forks_free_to_use_it(tmp_path):
    program = """
        import os, tickline

        with tickline.profile() as profile:
            import torch

            if (pid := os.fork()) == 0:
                os._exit(int(torch.zeros(1, device="cuda").item()))
            assert os.waitpid(pid, 0)[1] == 0
            torch.ones(1000).cuda()
        profile.export_chrome_trace("trace.json")
    """
    run_on_gpu(tmp_path, program)
    copy = "Memcpy HtoD (Pageable -> Device)", 4000, "None"
    assert device_work(tmp_path / "trace.json")[copy] == 1


def test_every_cycle_of_a_schedule_has_the_kernels_of_its_own_steps(tmp_path):
    program = """
        import torch, tickline

        def report(profile):
            rows = profile.key_averages().to_dict()["rows"]
            print(sum(row["count"] for row in rows if row["side"] == "device"))

        x = torch.ones(1 << 26, device="cuda")
        plan = tickline.schedule(wait=1, warmup=1, active=3)
        with tickline.profile(schedule=plan, on_trace_ready=report) as profile:
            for _ in range(15):
                x.sin_()
                profile.step()
    """
    assert run_on_gpu(tmp_path, program).split() == ["3", "3", "3"]


def test_kernel_durations_agree_with_cuda_events(tmp_path):
    program = """
        import json, torch, tickline

        torch.cuda._sleep(1000)
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(6)]
        with tickline.profile() as profile:
            torch.cuda._sleep(100_000_000)  # so that the rest is queued before any of it runs
            marks[0].record()
            for number, mark in enumerate(marks[1:], 1):
                torch.cuda._sleep(10_000_000 * number)
                mark.record()
        profile.export_chrome_trace("trace.json")
        print(json.dumps([a.elapsed_time(b) * 1000 for a, b in zip(marks, marks[1:])]))
    """
    expected = json.loads(run_on_gpu(tmp_path, program))
    _, *kernels = kernels_named(tmp_path / "trace.json", "spin_kernel")
    assert [kernel["dur"] for kernel in kernels] == pytest.approx(expected, rel=0.02, abs=50)


def test_ten_cycles_with_idle_gaps_and_graph_replays_are_each_whole(tmp_path):
    program = """
        import time, torch, tickline

        x, graph = torch.ones(1024, device="cuda").sin_().cos_(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            x.cos_().cos_()
        save = lambda profile: profile.export_chrome_trace(f"{profile.step_num // 4}.json")
        plan = tickline.schedule(wait=1, warmup=1, active=2)
        with tickline.profile(schedule=plan, on_trace_ready=save) as profile:
            for step in range(40):
                x.sin_()
                graph.replay()
                time.sleep(0.3 * (step % 8 == 0) + 0.01)
                profile.step()
    """
    run_on_gpu(tmp_path, program)
    for cycle in range(1, 11):
        path = tmp_path / f"{cycle}.json"
        sines, cosines = kernels_named(path, "sin_kernel"), kernels_named(path, "cos_kernel")
        assert (cycle, len(sines), len(cosines), cuda_notes(path)) == (cycle, 2, 4, [])
        assert all(0 < kernel["dur"] < 1000 for kernel in sines + cosines)
        launches = {e["args"]["correlation"]: e["ts"] for e in events_of(path, "cuda_runtime")}
        for kernel in sines:
            assert -20 < kernel["ts"] - launches[kernel["args"]["correlation"]] < 10_000


def test_a_pause_leaves_out_its_kernels_and_stretches_none(tmp_path):
    program = """
        import time, torch, tickline

        x, cuda = torch.ones(16, device="cuda").sin_().cos_(), [tickline.ProfilerActivity.CUDA]
        with tickline.profile() as profile:
            torch.cuda._sleep(50_000_000)
            profile.toggle_collection_dynamic(False, cuda)
            x.cos_()
            time.sleep(1)
            profile.toggle_collection_dynamic(True, cuda)
            x.sin_()
        profile.export_chrome_trace("trace.json")
    """
    run_on_gpu(tmp_path, program)
    in_flight, resumed = events_of(path := tmp_path / "trace.json", "kernel")
    assert in_flight["dur"] < 500_000
    assert ("sin_kernel" in resumed["name"], cuda_notes(path)) == (True, [])


def test_backward_and_other_threads_are_charged_for_their_launches(tmp_path):
    setup = """
import threading
weight = torch.ones(1024, device="cuda", requires_grad=True)

def elsewhere():
    with record_function("elsewhere"):
        small.tan()

def both():
    weight.sin().sum().backward()
    (thread := threading.Thread(target=elsewhere)).start()
    thread.join()
"""
    path, _ = profiled(tmp_path, "both()", setup)
    charged, (tangent,) = device_time(path), kernels_named(path, "tan_kernel")
    assert charged["elsewhere"] == round(tangent["dur"] * 1000)
    assert charged["SinBackward0"] >= kernels_named(path, "cos_kernel")[0]["dur"] * 1000 > 0


def test_a_wait_names_the_stream_and_the_call_that_it_waits_for(tmp_path):
    setup = """
side = torch.cuda.Stream()

def hand_over():
    large.sin()
    event = torch.cuda.current_stream().record_event()
    event.query()
    side.wait_event(event)
"""
    path, _ = profiled(tmp_path, "hand_over()", setup)
    (wait,) = (e["args"] for e in events_of(path, "cuda_sync"))
    (record,) = (e for e in events_of(path, "cuda_runtime") if "EventRecord" in e["name"])
    assert wait["wait_on_stream"] == kernels_named(path, "sin_kernel")[0]["args"]["stream"]
    assert wait["wait_on_cuda_event_record_corr_id"] == record["args"]["correlation"]


def test_run_records_the_kernels_of_a_program_and_of_its_spawned_workers(tmp_path):
    program = """
        import multiprocessing, torch

        def work():
            torch.ones(16, device="cuda").sin().cpu()

        if __name__ == "__main__":
            workers = [multiprocessing.get_context("spawn").Process(target=work) for _ in "ab"]
            for worker in workers:
                worker.start()
            work()
            for worker in workers:
                worker.join()
    """
    run_on_gpu(tmp_path, program, "-m", "tickline", "run", "-o", "trace.json")
    assert len(kernels_named(path := tmp_path / "trace.json", "sin_kernel")) == 3
    assert set(cuda_notes(path)) <= {"cuda_started_late"}


def test_without_a_compiler_torchs_profiler_records_the_kernels(tmp_path):
    source = PROGRAM.format(module="tickline.profiler", setup="", work="small.sin()")
    run_on_gpu(tmp_path, source, env={"CXX": "none", "TICKLINE_CACHE": str(tmp_path / "cache")})
    (kernel,) = kernels_named(path := tmp_path / "trace.json", "sin_kernel")
    assert (device_time(path)["work"], cuda_notes(path)) == (round(kernel["dur"] * 1000), [])


WITH_TORCHS_PROFILER = """
import torch, tickline
x = torch.ones(16, device="cuda")

def theirs(*activities):
    with torch.profiler.profile(activities=activities or None) as profile:
        x.cos()
        torch.cuda.synchronize()
    print(sum(row.count for row in profile.key_averages() if "cos_kernel" in row.key))

{before}
with tickline.profile() as ours:
    x.sin()
    {inside}
ours.export_chrome_trace("trace.json")
theirs()
"""


def test_after_torchs_profiler_cuda_is_recorded_rightly_or_noted_as_missing(tmp_path):
    output = run_on_gpu(tmp_path, WITH_TORCHS_PROFILER.format(before="theirs()", inside=""))
    path = tmp_path / "trace.json"
    outcome = len(kernels_named(path, "sin_kernel")), device_time(path)["aten::sin"] > 0
    assert (*outcome, cuda_notes(path)) in [(1, True, []), (0, False, ["cuda_missing"])]
    assert output.split() == ["1", "1"]


@pytest.mark.parametrize("activities", ["", "torch.profiler.ProfilerActivity.CPU"])
def test_torchs_profiler_inside_a_profile_keeps_its_kernels(tmp_path, activities):
    source = WITH_TORCHS_PROFILER.format(before="", inside=f"theirs({activities})")
    assert run_on_gpu(tmp_path, source).split() == ["0" if activities else "1", "1"]
    path = tmp_path / "trace.json"
    assert (len(kernels_named(path, "sin_kernel")), cuda_notes(path)) == (1, ["cuda_missing"])
