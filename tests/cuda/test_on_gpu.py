"""Real devices. Each profile has a process of its own, as torch.profiler never lets go of CUPTI."""

import importlib.util
import json
from collections import Counter

import pytest

import tickline
from support.recording import run_script
from tickline._capture.cuda_library import has_driver

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        not (has_driver() and importlib.util.find_spec("torch")),
        reason="needs a GPU, and torch built for it",
    ),
]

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
    return folder / "trace.json", run_script(folder, source).stdout


def device_work(path):
    events = json.loads(path.read_text())["traceEvents"]
    return Counter(
        (event["name"], event["args"].get("bytes"), str(event["args"].get("grid")))
        for event in events
        if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")
    )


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
    run_script(tmp_path, program)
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
    assert run_script(tmp_path, program).stdout.split() == ["3", "3", "3"]
