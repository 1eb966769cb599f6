"""Depth, idle time and blame."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickline
from support.traces import TraceBuilder, note_counts, worked_example
from tickline._model.kinds import Kind


def blame_of(report):
    return {row.name: row.starved_ns for row in report.blame}


def test_the_worked_example():
    report = tickline.queue_depth(worked_example().build())
    (queue,), (device,) = report.queues, report.devices
    assert queue.depths.tolist() == [1, 2, 3, 4, 3, 2, 1, 0, 1, 0]
    assert queue.times_ns.tolist() == [10, 20, 30, 40, 50, 70, 90, 110, 200, 210]
    assert (queue.max_depth, queue.busy_ns, queue.idle_ns, queue.window_ns) == (4, 100, 80, 220)
    assert queue.mean_depth == pytest.approx(230 / 220)
    assert (queue.mean_wait_ns, queue.median_wait_ns, queue.max_wait_ns) == (46, 50, 70)
    assert (device.starved_ns, device.latency_ns, device.unknown_ns) == (70, 10, 0)
    assert blame_of(report) == {"C": 60, "D": 5, "(outside any span)": 5}
    assert report.notes == ()


def test_the_answer_comes_in_plain_words_and_as_data():
    report = tickline.idle_time(worked_example().build())
    lines = [" ".join(line.split()) for line in str(report).splitlines()]
    assert lines[:3] == [
        "device 0 was busy for 0.100us of 0.180us (55.56%) and idle for 0.080us:",
        "0.070us 87.50% starved: its next task had not been launched yet",
        "0.010us 12.50% latency: its next task was launched but had not started",
    ]
    assert "C 0.060us 85.71%" in lines
    assert json.loads(json.dumps(report.to_dict()))["blame"][0] == {"name": "C", "starved_ns": 60}


def test_each_report_converts_to_a_frame_of_its_main_table():
    pytest.importorskip("pandas")
    trace = worked_example().build()
    assert tickline.queue_depth(trace).to_pandas()["max_depth"].tolist() == [4]
    assert tickline.idle_time(trace).to_pandas()["starved_ns"].tolist() == [60, 5, 5]


def test_an_orphan_kernel_is_reported_and_never_makes_depth_negative():
    builder = TraceBuilder().kernel(0, 5).launch(10, 11, 1).launch(20, 21, 2)
    report = tickline.queue_depth(
        builder.kernel(30, 35, correlation=1).kernel(40, 45, correlation=2).build()
    )
    assert report.queues[0].depths.tolist() == [1, 2, 1, 0]
    assert note_counts(report) == {"tasks_without_launch": 1}


def test_a_gap_before_a_task_with_no_launch_has_no_known_cause():
    (device,) = tickline.queue_depth(TraceBuilder().kernel(0, 5).kernel(9, 10).build()).devices
    assert (device.starved_ns, device.latency_ns, device.unknown_ns) == (0, 0, 4)


def test_a_cpu_only_trace_has_no_queues_and_says_so():
    report = tickline.queue_depth(TraceBuilder().span("a", 0, 5).build())
    assert not any(report.to_dict().values())
    assert str(report).startswith("No queues")


def test_tasks_are_matched_by_id_whatever_their_launch_is_called():
    builder = TraceBuilder()
    calls = ["cudaGraphLaunch", "cudaLaunchKernelExC", "cuLaunchKernel", "hipModuleLaunchKernel"]
    for correlation, name in enumerate(calls):
        builder.launch(correlation, correlation + 1, correlation, name)
    for at, correlation in enumerate([0, 0, 0, 1, 2, 3]):
        builder.kernel(10 + at, 11 + at, correlation=correlation)
    (queue,) = tickline.queue_depth(builder.build()).queues
    assert (queue.matched, queue.max_depth, queue.depths[-1]) == (6, 6, 0)


def test_of_two_calls_with_one_id_the_earlier_is_the_launch():
    trace = (
        TraceBuilder()
        .launch(6, 7, 1)
        .launch(2, 3, 1, thread=2)
        .kernel(9, 10, correlation=1)
        .build()
    )
    assert tickline.queue_depth(trace).queues[0].max_wait_ns == 7


def test_lost_and_unstamped_kernels_are_reported_and_make_no_idle_time():
    builder = TraceBuilder().launch(900, 901, 99, "cudaEventRecord")
    for n in range(50):
        builder.launch(1000 + 10 * n, 1001 + 10 * n, n)
        if n < 45:
            start = 1002 + 10 * n if n < 40 else 0
            builder.kernel(start, start and start + 10, correlation=n)
    report = tickline.queue_depth(builder.build())
    assert note_counts(report) == {"launches_without_task": 5, "unstamped_tasks": 5}
    (queue,) = report.queues
    assert (queue.tasks, queue.busy_ns, queue.idle_ns) == (45, 400, 0)


@pytest.mark.parametrize(
    ("skews", "size"), [([2], "by up to 2.000us"), ([1, 2, 3, 4], "grows from 1.000us to 4.000us")]
)
def test_a_kernel_stamped_before_its_launch_stays_linked_and_the_skew_is_reported(skews, size):
    builder = TraceBuilder()
    for n, skew in enumerate(skews, 1):
        start = 100_000 * n - 1000 * skew
        builder.launch(100_000 * n, 100_000 * n + 1, n).kernel(start, start + 10, correlation=n)
    report = tickline.queue_depth(builder.build())
    assert (report.queues[0].matched, report.queues[0].max_depth) == (len(skews), 0)
    ((code, count, message),) = (vars(note).values() for note in report.notes)
    assert (code, count) == ("clock_skew", len(skews))
    assert size in message


def test_a_stream_that_idles_while_another_runs_does_not_starve_the_device():
    builder = TraceBuilder().span("host", 0, 100).launch(0, 1, 1).launch(1, 2, 2).launch(80, 81, 3)
    builder.kernel(5, 70, correlation=1)
    builder.kernel(5, 10, stream=8, correlation=2).kernel(90, 95, stream=8, correlation=3)
    report = tickline.queue_depth(builder.build())
    side = report.queues[1]
    assert (side.idle_ns, side.other_stream_ns) == (80, 60)
    assert (report.devices[0].starved_ns, blame_of(report)) == (10, {"host": 10})


def test_communication_is_set_against_the_compute_that_hides_it():
    builder = TraceBuilder().kernel(0, 30, "gemm").kernel(10, 40, "gemm", stream=9)
    builder.kernel(25, 100, "ncclDevKernel_AllReduce", stream=8)
    report = tickline.queue_depth(builder.kernel(50, 60, "Memcpy DtoD", Kind.DEVICE_COPY).build())
    (device,) = report.devices
    assert (device.compute_ns, device.communication_ns, device.overlap_ns) == (40, 75, 15)
    assert "0.015us (20.00%) overlapped compute" in str(report)


def drains(*calls):
    """A kernel over 5-50 and one launched at 80, with these calls between."""
    builder = TraceBuilder().launch(0, 1, 1).kernel(5, 50, correlation=1)
    builder.span("aten::item", 2, 60, Kind.OPERATOR).launch(80, 81, 2).kernel(85, 90, correlation=2)
    for name, start, end, thread in calls:
        builder.launch(start, end, 1000 + start, name, thread)
    return tickline.queue_depth(builder.build()).to_dict()["syncs"]


def test_the_synchronising_call_during_which_the_device_ran_dry_is_named():
    assert drains(("cudaStreamSynchronize", 10, 52, 1), ("cuStreamSynchronize", 11, 51, 1)) == [
        {
            "name": "cudaStreamSynchronize",
            "inside": "aten::item",
            "drains": 1,
            "waited_ns": 42,
            "starved_ns": 30,
        }
    ]


@pytest.mark.parametrize(
    "call",
    [
        ("cudaEventSynchronize", 10, 20, 1),
        ("cudaStreamSynchronize", 55, 56, 1),
        ("cudaStreamSynchronize", 10, 52, 2),
        ("cudaEventQuery", 49, 52, 1),
    ],
    ids=["left work running", "already dry", "another thread", "does not wait"],
)
def test_other_calls_are_not_blamed_for_draining_it(call):
    assert drains(call) == []


def test_a_copy_call_that_waits_for_its_copy_synchronises():
    builder = TraceBuilder().launch(0, 22, 1, "cudaMemcpyAsync").launch(30, 31, 2)
    builder.kernel(10, 20, "Memcpy DtoH", Kind.DEVICE_COPY, correlation=1).kernel(
        35, 40, correlation=2
    )
    (sync,) = tickline.queue_depth(builder.build()).syncs
    assert (sync.name, sync.inside, sync.starved_ns) == ("cudaMemcpyAsync", None, 10)


def test_a_pool_reports_its_workers_its_waits_and_what_never_ran():
    builder = TraceBuilder().span("produce", 0, 100)
    for ticket, (sent, start, end, thread) in enumerate(
        [(0, 0, 40, 2), (5, 10, 30, 3), (70, 80, 100, 2)]
    ):
        builder.enqueue("pool", sent, ticket).task("pool", start, end, ticket, thread=thread)
    report = tickline.queue_depth(builder.enqueue("pool", 90, 99).build())
    (queue,) = report.queues
    assert (queue.name, queue.device, queue.workers) == ("pool", tickline.CPU_DEVICE, 2)
    assert (queue.utilisation, queue.max_wait_ns, queue.never_ran) == (0.4, 10, 1)
    assert (blame_of(report), note_counts(report)) == (
        {"produce": 30},
        {"launches_without_task": 1},
    )


def test_a_queue_from_which_nothing_was_taken_is_still_listed():
    report = tickline.queue_depth(TraceBuilder().enqueue("stuck", 0, 1).build())
    assert [(queue.tasks, queue.never_ran) for queue in report.queues] == [(0, 1)]
    assert "stuck ran nothing" in str(report)


TIMES = st.integers(1, 60)
TASKS = st.lists(
    st.tuples(st.none() | TIMES, TIMES, st.integers(1, 8), st.sampled_from([7, 8])), min_size=1
)
HOST_SPANS = st.lists(st.tuples(TIMES, st.integers(1, 30)), max_size=6)


def trace_of(tasks, host_spans=()):
    builder = TraceBuilder()
    for at, (start, duration) in enumerate(host_spans):
        builder.span(f"span {at}", start, start + duration)
    for at, (launch, start, duration, stream) in enumerate(tasks):
        builder.kernel(start, start + duration, stream=stream, correlation=at)
        if launch is not None:
            builder.launch(launch, launch, at)
    return builder.build()


@given(TASKS)
def test_depth_agrees_with_counting_at_every_instant(tasks):
    for queue in tickline.queue_depth(trace_of(tasks)).queues:
        own = [task for task in tasks if task[3] == queue.stream]
        depths = [
            sum(x is not None and x <= t < start for x, start, _, _ in own) for t in range(70)
        ]
        assert queue.depths.tolist() == [depths[time] for time in queue.times_ns]
        assert queue.max_depth == max(depths)
        assert queue.mean_depth * queue.window_ns == pytest.approx(sum(depths))


@given(TASKS, HOST_SPANS)
def test_idle_time_and_blame_agree_with_judging_every_instant(tasks, host_spans):
    causes, blame = Counter(), Counter()
    for now in range(min(t[1] for t in tasks), max(t[1] + t[2] for t in tasks)):
        if any(start <= now < start + duration for _, start, duration, _ in tasks):
            causes["busy_ns"] += 1
            continue
        _, launch = min((start, x or 999) for x, start, _, _ in tasks if start > now)
        cause = "unknown_ns" if launch == 999 else "starved_ns" if now < launch else "latency_ns"
        causes[cause] += 1
        if cause == "starved_ns":
            inside = [(s, -d, at) for at, (s, d) in enumerate(host_spans) if s <= now < s + d]
            blame[f"span {max(inside)[2]}" if inside else "(outside any span)"] += 1

    report = tickline.queue_depth(trace_of(tasks, host_spans))
    keys = ("busy_ns", "starved_ns", "latency_ns", "unknown_ns")
    assert [getattr(report.devices[0], key) for key in keys] == [causes[key] for key in keys]
    assert blame_of(report) == blame
