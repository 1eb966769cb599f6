"""When CUPTI is taken and given back, and what is said when it cannot be had."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest

import tickline
from support.recording import counts, mark, run_script, spans
from tickline._record.sources.cuda import first_use as cuda_first_use
from tickline._record.sources.cuda import source as cuda_source
from tickline.profiler import ProfilerActivity

LAUNCHED = {"cudaLaunchKernel": 1, "kernel": 1}


def codes(trace):
    return [note.code for note in trace.notes if note.code != "empty"]


def thread_count():
    return len(os.listdir("/proc/self/task"))


def assert_refused(cupti, reason):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            with cupti.profile() as profile:
                mark("host")
        with tickline.profile() as unasked:
            mark("host")
    (message,) = (str(warning.message) for warning in caught)
    assert reason in message
    assert counts(profile.trace) == {"host": 1}
    for trace in (profile.trace, unasked.trace):
        assert [(note.code, note.message) for note in trace.notes] == [("cuda_missing", message)]
    assert cuda_source.Cuda.describe(None) == message.removeprefix("CUDA is ")
    assert cupti.enabled_kinds == 0


def pretend_module(name, **members):
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(members)


def pretend_torch(version, activities=("CPU", "CUDA")):
    """A fake torch with just the parts of a GPU build that the CUDA source touches."""
    queued = []
    pretend_module(
        "torch",
        version=SimpleNamespace(**{"cuda": None, "hip": None, **version}),
        cuda=SimpleNamespace(_lazy_call=queued.append),
        profiler=SimpleNamespace(
            supported_activities=lambda: map(ProfilerActivity.__getitem__, activities)
        ),
    )
    return queued


def test_nothing_is_left_enabled_after_stop(cupti):
    threads = thread_count()
    for _ in range(3):
        with cupti.profile():
            assert cupti.subscribers == cupti.thread_id_type == 1
            assert cupti.enabled_kinds == sum(1 << kind for kind in (1, 2, 4, 5, 10, 22, 36, 38))
        assert cupti.subscribers == cupti.enabled_kinds == cupti.thread_id_type == 0
    assert cupti.clock_registrations == 0
    cupti.until(lambda: thread_count() == threads)


def test_another_subscriber_is_left_alone(cupti):
    cupti.subscribers = 1
    assert_refused(cupti, "another subscriber holds CUPTI")
    assert (cupti.subscribers, cupti.subscriptions) == (1, 0)


def test_an_unknown_version_is_not_read(cupti):
    cupti.version = 140000
    assert_refused(cupti, "unknown CUPTI version 140000")


def test_a_failure_half_way_is_undone(cupti):
    cupti.refused_kind = 5
    assert_refused(cupti, "returned CUPTI_ERROR_NOT_COMPATIBLE")
    assert cupti.subscribers == 0


def test_a_missing_library_names_the_wheel(cupti):
    cuda_source.find_cupti = lambda driver: None
    assert_refused(cupti, "libcupti was not found; pip install nvidia-cuda-cupti")


def test_a_file_that_is_not_cupti_is_refused(cupti):
    cuda_source.find_cupti = lambda driver: tickline._recorder.__file__
    assert_refused(cupti, "lacks cuptiGetVersion")


def test_doctor_names_the_library_that_works(cupti):
    assert (
        cuda_source.Cuda.describe(None) == f"recorded through CUPTI {cupti.version} at {cupti.path}"
    )
    assert cupti.subscribers == cupti.enabled_kinds == 0


def test_cuda_is_recorded_by_default_and_not_when_left_out(cupti):
    assert ProfilerActivity.CUDA in tickline.supported_activities()
    for activities, expected in ((None, LAUNCHED), ([ProfilerActivity.CPU], {})):
        with tickline.profile(activities=activities) as profile:
            cupti.launch_now("kernel")
        assert (counts(profile.trace), codes(profile.trace)) == (expected, [])


def test_by_default_cupti_is_untouched_until_the_program_uses_cuda(cupti):
    cupti.is_initialised = cupti.has_context = 0
    with tickline.profile() as unused:
        mark("host")
    assert (cupti.subscriptions, codes(unused.trace), threading.active_count()) == (0, [], 1)

    with tickline.profile() as profile:
        cupti.is_initialised = 1
        cupti.until(lambda: threading.active_count() == 1)
        cupti.has_context = 1
        cupti.launch_now("kernel")
    assert (counts(profile.trace), codes(profile.trace)) == (LAUNCHED, [])


def test_attaching_after_a_context_was_made_is_noted(cupti):
    cupti.is_initialised = 0
    with tickline.profile() as profile:
        cupti.is_initialised = 1
        cupti.until(lambda: threading.active_count() == 1)
    assert codes(profile.trace) == ["cuda_started_late"]


def test_a_first_use_that_went_unseen_is_noted(cupti):
    cuda_first_use._Watcher.start = lambda self: None
    cupti.is_initialised = 0
    with tickline.profile() as profile:
        cupti.is_initialised = 1
    assert codes(profile.trace) == ["cuda_missing"]


def test_torch_tells_when_it_initialises_cuda(cupti):
    cuda_first_use._Watcher.start = lambda self: None
    cupti.is_initialised = cupti.has_context = 0
    profiles = [tickline.profile() for _ in range(2)]
    queued = pretend_torch({"cuda": "13.0"})
    for profile in profiles:
        profile._settings = profile._settings._replace(operators=False)
    with profiles[0]:
        pass
    with profiles[1] as profile:
        (on_ready,) = queued
        cupti.is_initialised = 1
        on_ready()
        cupti.launch_now("kernel")
    assert (counts(profile.trace), codes(profile.trace)) == (LAUNCHED, [])


def test_cupti_and_torchs_profiler_are_never_both_used(cupti):
    def route():
        settings = tickline.profile()._settings
        return settings.cuda, settings.torch_devices

    pretend_torch({"cuda": "13.0"})
    assert route() == ("if used", [])
    pretend_torch({"hip": "7.0"})
    assert route() == ("no", ["CUDA"])
    pretend_torch({}, ("CPU", "XPU"))
    assert route() == ("no", ["XPU"])
    with pytest.warns(tickline.TicklineWarning, match="together with XPU"):
        tickline.profile(activities=[ProfilerActivity.CUDA, ProfilerActivity.XPU])


def pretend_torch_profiler(cupti, cuda="13.0"):
    """A fake torch.profiler, whose start returns the number of CUPTI subscribers at that moment."""

    class Theirs(SimpleNamespace):
        def _prepare_trace(self):
            return cupti.subscribers

    pretend_module("torch.autograd.profiler", profile=Theirs)
    pretend_module("torch.version", cuda=cuda)
    return Theirs


def test_the_programs_own_torch_profiler_is_given_cupti_even_for_the_cpu(cupti):
    theirs = pretend_torch_profiler(cupti)
    for device in (None, "cuda"):
        with cupti.profile() as profile:
            cupti.launch_now("kernel")
            assert theirs(use_device=device)._prepare_trace() == 0
        assert (counts(profile.trace), codes(profile.trace)) == (LAUNCHED, ["cuda_missing"])


def test_a_torch_built_without_cuda_takes_nothing(cupti):
    theirs = pretend_torch_profiler(cupti, cuda=None)
    with cupti.profile() as profile:
        assert theirs(use_device=None)._prepare_trace() == 1
        cupti.launch_now("kernel")
    assert (counts(profile.trace), codes(profile.trace)) == (LAUNCHED, [])


def test_cupti_is_left_to_the_fallback_without_a_note(cupti):
    from tickline._record.sources.torch.fallback import TorchProfiler

    theirs = pretend_torch_profiler(cupti)
    with cupti.profile() as torch_came_late:
        TorchProfiler.running = SimpleNamespace(device="cuda")
        assert theirs(use_device="cuda")._prepare_trace() == 0
    with cupti.profile(schedule=tickline.schedule(wait=0, warmup=1, active=1)) as profile:
        profile.step()
    assert (codes(torch_came_late.trace), codes(profile.trace), cupti.subscriptions) == ([], [], 1)


def test_warm_up_steps_warm_cupti_and_leave_no_records(cupti):
    cycles = []
    plan = tickline.schedule(wait=1, warmup=2, active=1)
    with cupti.profile(schedule=plan, on_trace_ready=lambda p: cycles.append(p.trace)) as profile:
        for step in range(10):
            assert bool(cupti.enabled_kinds) == (step % 4 != 0)
            cupti.launch_now("kernel", runs_on=step % 2)
            if step % 4 == 2:  # launched now, and run in the next step
                late = cupti.call("cudaLaunchKernel", 40, 45)
            profile.step()
            if step % 4 == 2:
                cupti.take_time()
                cupti.task("kernel", late, 7, 10, 20, b"late", 0)
    for trace in cycles:
        assert (counts(trace), codes(trace)) == ({"ProfilerStep*": 1, **LAUNCHED}, [])
    assert (len(cycles), cupti.subscriptions, cupti.subscribers, cupti.enabled_kinds) == (
        2,
        3,
        0,
        0,
    )


def test_a_warm_up_makes_way_for_torch_profiler(cupti):
    theirs = pretend_torch_profiler(cupti)
    original = theirs._prepare_trace
    plan = tickline.schedule(wait=0, warmup=1, active=1)
    with tickline.profile(activities=[ProfilerActivity.CUDA], schedule=plan):
        assert (cupti.subscribers, theirs()._prepare_trace()) == (1, 0)
    assert theirs._prepare_trace is original


def test_a_kernel_in_flight_does_not_last_through_a_pause(cupti):
    with cupti.profile() as profile:
        cupti.launch_now("running", runs_on=1)
        for _ in range(2):
            profile.toggle_collection_dynamic(False, [ProfilerActivity.CUDA])
        cupti.take_time()
        mark("paused")
    (kernel,), (paused,) = spans(profile.trace, "running"), spans(profile.trace, "paused")
    assert kernel["end_ns"] < paused["start_ns"]
    assert (codes(profile.trace), cupti.syncs) == ([], 1)


def test_cuda_and_the_cpu_pause_separately(cupti):
    with cupti.profile() as profile:
        profile.toggle_collection_dynamic(False, [ProfilerActivity.CUDA])
        cupti.launch_now("unwanted")
        mark("host")
        profile.toggle_collection_dynamic(True, [ProfilerActivity.CUDA])
        profile.toggle_collection_dynamic(False, [ProfilerActivity.CPU])
        cupti.launch_now("kernel")
        mark("unwanted")
    assert (counts(profile.trace), cupti.syncs) == ({"host": 1, **LAUNCHED}, 2)


def test_a_snapshot_has_finished_work_and_spoils_none_that_is_running(cupti):
    with cupti.profile() as profile:
        cupti.launch_now("kernel")
        assert counts(profile.snapshot()) == LAUNCHED
        cupti.launch_now("running", runs_on=1)
        assert (codes(profile.snapshot()), cupti.syncs) == (
            ["still_recording", "cuda_unflushed"],
            0,
        )
    assert (counts(profile.trace)["running"], codes(profile.trace)) == (1, [])


def test_a_killed_process_keeps_what_was_flushed_and_says_so(cupti):
    def crash():
        cupti.profile(capture_dir="capture").start()
        cupti.launch_now("kernel")
        cupti.dropped = 3
        cupti.until(lambda: "cuda_dropped" in codes(tickline.load("capture")))
        cupti.until(lambda: "kernel" in counts(tickline.load("capture")))
        os.kill(os.getpid(), signal.SIGKILL)

    child = multiprocessing.get_context("fork").Process(target=crash)
    child.start()
    child.join()
    trace = tickline.load("capture")
    assert (child.exitcode, counts(trace)) == (-signal.SIGKILL, LAUNCHED)
    assert sorted(codes(trace)) == ["cuda_dropped", "cuda_unflushed", "incomplete"]


def test_a_forked_child_does_not_touch_its_parents_cupti(cupti):
    def work():
        mark("child")
        profile.toggle_collection_dynamic(False, [ProfilerActivity.CUDA])
        profile.snapshot()

    def profile_itself():
        with pytest.warns(tickline.TicklineWarning, match="a fork of"), cupti.profile():
            pass

    with cupti.profile() as profile:
        cupti.launch_now("kernel")
        for target in (work, profile_itself):
            child = multiprocessing.get_context("fork").Process(target=target)
            child.start()
            child.join()
            assert child.exitcode == 0  # the stand-in aborts if it is called there
    assert (counts(profile.trace), codes(profile.trace)) == (
        {"child": 1, **LAUNCHED},
        ["own_profile"],
    )


def test_a_child_records_cuda_once_it_has_imported_a_cuda_library(cupti):
    Path("cupy.py").touch()
    program = f"""
        import sys, threading
        sys.path.insert(0, {os.path.dirname(__file__)!r})
        from stand_in import StandIn

        cupti = StandIn({cupti.path!r})
        cupti.has_context = 0
        import cupy
        cupti.until(lambda: threading.active_count() == 1)
        cupti.launch_now("kernel")
    """
    with cupti.profile(children="all") as profile:
        run_script(Path.cwd(), program)
    assert (counts(profile.trace), codes(profile.trace)) == (LAUNCHED, [])
