import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickline
from support.traces import TraceBuilder, note_counts
from tickline._model.kinds import Kind

NEXT_BATCH = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
INTERVALS = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 20)), max_size=8)


def bounds_of(builder):
    return [(s.step, s.start_ns, s.total_ns) for s in tickline.steps(builder.build()).steps]


@given(INTERVALS, INTERVALS)
def test_each_instant_goes_to_the_device_or_else_data_wait_or_else_the_host(kernels, waits):
    builder = TraceBuilder()
    for step in (1, 2):
        builder.span(f"ProfilerStep#{step}", 20 * step, 20 * step + 20, Kind.SCOPE)
    for at, (start, duration) in enumerate(kernels):
        builder.kernel(start, start + duration, device=at % 2)
    for start, duration in waits:
        builder.span(NEXT_BATCH, start, start + duration, Kind.SCOPE)

    def owner(now):
        inside = [any(s <= now < s + d for s, d in spans) for spans in (kernels, waits)]
        return [*inside, True].index(True)

    found = tickline.steps(builder.build()).steps
    assert [step.step for step in found] == [1, 2]
    for step in found:
        owners = [owner(now) for now in range(step.start_ns, step.start_ns + 20)]
        assert [step.device_ns, step.data_wait_ns, step.host_ns] == [
            owners.count(n) for n in range(3)
        ]


def test_a_thread_that_prefetches_is_no_data_wait():
    builder = TraceBuilder().span("ProfilerStep#0", 0, 10, Kind.SCOPE)
    report = tickline.steps(builder.span(NEXT_BATCH, 0, 8, Kind.SCOPE, thread=2).build())
    assert (report.steps[0].data_wait_ns, report.steps[0].host_ns) == (0, 10)


def test_a_kernel_counts_as_launched_by_its_own_step_whenever_it_runs():
    builder = TraceBuilder().span("ProfilerStep#3", 100, 200, Kind.SCOPE)
    builder.launch(90, 91, 1).kernel(110, 120, correlation=1)
    builder.launch(190, 191, 2).kernel(195, 225, correlation=2)
    (step,) = tickline.steps(builder.build()).steps
    assert (step.device_ns, step.launched_ns) == (15, 30)


@pytest.mark.parametrize(("last_end", "tail"), [(None, []), (35, [(2, 25, 10)])])
def test_marks_divide_steps_and_the_last_counts_only_if_it_has_work(last_end, tail):
    builder = TraceBuilder().span("work", 1, 20)
    for step, time in enumerate([0, 10, 25]):
        builder.mark(f"ProfilerStep#{step}", time, Kind.STEP)
    if last_end:
        builder.span("work", 26, last_end)
    assert bounds_of(builder) == [(0, 0, 10), (1, 10, 15), *tail]


def test_without_marks_the_optimizer_that_steps_last_ends_each_step():
    builder = TraceBuilder().mark("ProfilerStep#0", 0, Kind.STEP).span("forward", 5, 10)
    for start in (20, 60):
        builder.span("Optimizer.step#Adam.step", start, start + 5, Kind.SCOPE)
        builder.span("Optimizer.step#EMA.step", start + 6, start + 10, Kind.SCOPE)
    assert bounds_of(builder) == [(0, 5, 25), (1, 30, 40)]
    assert note_counts(tickline.steps(builder.build())) == {"steps_from_optimizer": 2}


def test_collectives_count_on_the_device_and_on_the_host():
    builder = TraceBuilder().span("ProfilerStep#0", 0, 100, Kind.SCOPE).kernel(0, 50, "gemm")
    builder.kernel(40, 60, "ncclKernel_AllReduce", stream=8)
    builder.span("gloo:all_reduce", 90, 120, Kind.SCOPE, thread=2)
    assert tickline.steps(builder.build()).steps[0].collective_ns == 30


def test_a_trace_without_steps_says_how_to_mark_them():
    report = tickline.steps(TraceBuilder().span("a", 0, 1).build())
    assert report.to_dict() == {"steps": [], "notes": []}
    assert "prof.step()" in str(report)


def test_data_wait_in_a_real_training_loop_is_what_torch_measured(tmp_path):
    torch = pytest.importorskip("torch")
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with torch.profiler.profile() as profile:
        for batch in torch.utils.data.DataLoader(torch.randn(6, 4), batch_size=2):
            model(batch).sum().backward()
            optimizer.step()
    profile.export_chrome_trace(str(tmp_path / "torch.json"))
    found = tickline.steps(tickline.load(tmp_path / "torch.json")).steps
    fetches = [event for event in profile.events() if event.name == NEXT_BATCH]
    expected = [1000 * event.time_range.elapsed_us() for event in fetches[:3]]
    assert [step.data_wait_ns for step in found] == pytest.approx(expected, abs=2)


MS = 10**6
ENGINE = "autograd::engine::evaluate_function: MmBackward0"


def marked(*durations):
    builder, start = TraceBuilder(), 0
    for step, duration in enumerate(durations):
        builder.span(f"ProfilerStep#{step}", start, start := start + duration, Kind.SCOPE)
    return builder


@pytest.mark.parametrize(
    ("durations", "warm_up"),
    [
        ([10, 10, 10, 10], 0),
        ([90, 40, 10, 11, 10, 10], 2),
        ([10, 90, 10, 10, 10, 10], 0),
        ([90, 80, 70, 60, 10, 10, 10], 3),
        ([90, 1], 0),
        ([90], 0),
    ],
)
def test_only_leading_slow_steps_are_warm_up(durations, warm_up):
    found = tickline.steps(marked(*durations).build()).steps
    assert [step.warm_up for step in found] == [at < warm_up for at in range(len(durations))]


def test_the_verdict_and_the_spread_come_from_the_steady_steps():
    builder = marked(1000, 10, 20, 30, 20)
    for start in (1000, 1010, 1030, 1060):
        builder.span(NEXT_BATCH, start, start + 10, Kind.SCOPE)
    report = tickline.steps(builder.span(NEXT_BATCH, 1040, 1045, Kind.SCOPE).build())
    assert "Most time went to data wait (56.25%)" in str(report)
    (steady,) = report.to_dict()["steady"]
    assert [steady[key] for key in ("steps", "median_ns", "p10_ns", "p90_ns")] == [4, 20, 13, 27]


@pytest.mark.parametrize("by_marks", [False, True])
def test_start_up_is_no_part_of_the_first_step(by_marks):
    builder = TraceBuilder().span("main", 0, 4000 * MS).span("log", 0, MS)
    builder.span("load_model", MS, 3000 * MS).mark("ProfilerStep#0", 0, Kind.STEP)
    for step, start in enumerate(range(3000 * MS, 3300 * MS, 100 * MS), 1):
        builder.span("batch", start, start + 50 * MS).span(
            "update", start + 50 * MS, start + 90 * MS
        )
        if by_marks:
            builder.mark(f"ProfilerStep#{step}", start + 90 * MS, Kind.STEP)
        else:
            builder.span("Optimizer.step#SGD.step", start + 80 * MS, start + 90 * MS, Kind.SCOPE)
        builder.span("log", start + 90 * MS, start + 91 * MS)
    assert bounds_of(builder)[:2] == [(0, 3000 * MS, 90 * MS), (1, 3090 * MS, 100 * MS)]


@pytest.mark.parametrize(("thread", "steps"), [(100, 3), (2, 0)])
def test_without_an_optimizer_the_main_threads_fetches_begin_the_steps(thread, steps):
    builder = TraceBuilder()
    for start in range(0, 40, 10):
        builder.span(NEXT_BATCH, start, start + 3, Kind.SCOPE, thread)
    assert bounds_of(builder) == [(n, 10 * n, 10) for n in range(steps)]


def test_waiting_for_a_device_or_a_collective_is_blocked_and_not_host_work():
    builder = marked(100).launch(0, 1, 1).kernel(20, 30, correlation=1)
    builder.launch(5, 32, 2, "cudaStreamSynchronize")
    builder.span("gloo:all_reduce", 50, 90, Kind.SCOPE, thread=2)
    builder.span("aten::mm", 45, 60, Kind.OPERATOR).span("log", 70, 75)
    (step,) = (report := tickline.steps(builder.build())).steps
    assert (step.host_ns, step.blocked_ns) == (90, 17 + 25)
    assert "host work (48.00%), then waiting for a device or a collective (42.00%)" in str(report)


def test_a_step_is_split_into_its_phases():
    builder = marked(100).span(NEXT_BATCH, 0, 10, Kind.SCOPE)
    builder.span("aten::flip", 11, 14, Kind.OPERATOR, sequence=7).span("model", 20, 40)
    builder.span("aten::mm", 25, 35, Kind.OPERATOR, sequence=7)
    builder.span("Optimizer.zero_grad#SGD.zero_grad", 42, 45, Kind.SCOPE)
    builder.span(ENGINE, 50, 60, Kind.OPERATOR, thread=2)
    builder.span("MmBackward0", 51, 59, Kind.OPERATOR, thread=2, sequence=7)
    builder.span(ENGINE, 65, 80, Kind.OPERATOR, thread=2)
    builder.span("Optimizer.step#SGD.step", 85, 95, Kind.SCOPE)
    (step,) = tickline.steps(builder.build()).steps
    assert (step.data_wait_ns, step.forward_ns, step.backward_ns, step.optimizer_ns) == (
        10,
        27,
        30,
        13,
    )


def test_a_table_of_one_step_clips_the_host_and_keeps_the_kernels_that_it_launched():
    builder = marked(100, 100).span("main", 0, 200).span("across", 90, 130).span("later", 150, 160)
    builder.launch(80, 81, 1).kernel(110, 140, "ours", correlation=1)
    builder.launch(120, 121, 2).kernel(141, 150, "next", correlation=2)
    table = tickline.summarize(builder.build(), step=0)
    totals = {row.key: row.total_ns for row in table}
    assert totals == {
        "main": 100,
        "ProfilerStep*": 100,
        "across": 10,
        "cudaLaunchKernel": 1,
        "ours": 30,
    }
    assert note_counts(table) == {"clipped_to_step": 2}
    with pytest.raises(tickline.TicklineError, match="no step 7"):
        tickline.summarize(builder.build(), step=7)


def test_a_host_that_sits_in_a_copy_is_not_said_to_work(real_traces):
    trace = tickline.load(real_traces / "cuda-graph-launch.json.gz")
    assert "Most time went to waiting for a device" in str(tickline.steps(trace))
    gaps = tickline.queue_depth(trace).gaps[:6]
    assert all(63 * MS < gap.idle_ns < 65 * MS and gap.queued > 200 for gap in gaps)
    assert [gap.host for gap in gaps].count("cudaMemcpyAsync") >= 5


def test_a_wait_for_a_collective_inside_an_operator_is_a_wait():
    builder = TraceBuilder().span("ProfilerStep#0", 0, 100, Kind.SCOPE)
    builder.span("gloo:all_reduce", 10, 90, Kind.SCOPE, thread=2)
    builder.span("aten::sum", 5, 95, Kind.OPERATOR)
    builder.span("_c10d_functional::wait_tensor", 20, 91, Kind.OPERATOR)
    assert tickline.steps(builder.build()).steps[0].blocked_ns == 70
