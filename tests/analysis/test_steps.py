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
