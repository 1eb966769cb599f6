"""Each finding, on a trace that is built to have just that problem, in milliseconds."""

import asyncio
from time import sleep

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickline
from support.recording import record
from support.traces import HOST, TraceBuilder, worked_example
from tickline._model.kinds import Kind
from tickline._model.tracks import Track

US, MS = 10**3, 10**6
NEXT_BATCH = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


def loop(fill, steps=10, length=lambda step: 100 * MS):
    """`fill(builder, step, start)` adds each step's spans."""
    builder, start = TraceBuilder(), 0
    for step in range(steps):
        builder.span(f"ProfilerStep#{step}", start, start + length(step), Kind.SCOPE)
        fill(builder, step, start)
        start += length(step)
    return builder


def problems(builder, **fields):
    return [x for x in tickline.explain(builder.build(**fields)).findings if x.code != "hotspot"]


def only(builder, **fields):
    (finding,) = problems(builder, **fields)
    return finding


def test_a_healthy_job_gets_its_hotspot_and_no_all_clear():
    def fill(builder, step, start):
        builder.span(NEXT_BATCH, start, start + 3 * MS, Kind.SCOPE)
        builder.span("train", start + 3 * MS, start + 99 * MS)

    explanation = tickline.explain(loop(fill).build())
    (finding,) = explanation.to_dict()["findings"]
    assert (finding["code"], finding["names"][0], finding["saving_ns"]) == (
        "hotspot",
        "train",
        None,
    )
    assert "No known pattern of waste was seen" in str(explanation)


def test_a_hotspot_that_is_all_of_the_run_is_split_into_its_operators():
    def fill(builder, step, start):
        builder.span("main (train.py:3)", start, start + 100 * MS, Kind.CALL)
        builder.span("aten::linear", start, start + 60 * MS, Kind.OPERATOR)
        builder.span("aten::gelu", start + 60 * MS, start + 90 * MS, Kind.OPERATOR)

    (finding,) = tickline.explain(loop(fill).build()).findings
    assert finding.names == ["main (train.py:3)", "aten::linear", "aten::gelu"]


def test_problems_are_ranked_by_cost_and_name_the_users_function():
    def fill(builder, step, start):
        builder.span(NEXT_BATCH, start, start + 20 * MS, Kind.SCOPE)
        builder.span("decode (data.py:3)", start + MS, start + 19 * MS, Kind.CALL)
        builder.span("read (gzip.py:9)", start + 2 * MS, start + 18 * MS, Kind.CALL)
        builder.span("tidy", start + 50 * MS, start + 90 * MS)
        builder.span("gc generation 2", start + 51 * MS, start + 81 * MS, Kind.GC)

    assert [(x.code, x.names[0], x.saving_ns) for x in problems(loop(fill))] == [
        ("garbage_collection", "tidy", 300 * MS),
        ("data_wait", "decode (data.py:3)", 180 * MS),
    ]


def test_a_slow_first_fetch_is_warm_up_and_no_finding():
    def fill(builder, step, start):
        builder.span(NEXT_BATCH, start, start + (900 if step == 0 else 1) * MS, Kind.SCOPE)

    assert problems(loop(fill, length=lambda step: (1000 if step == 0 else 100) * MS)) == []


@pytest.mark.parametrize(
    ("extra", "said"),
    [
        ({"name": "save"}, "mostly in save: the median step does not call that"),
        ({"name": "gc generation 2", "kind": Kind.GC}, "the garbage collector ran"),
        (
            {"name": "_compile.compile_inner (dynamo_timed)", "kind": Kind.OPERATOR},
            "compiled again",
        ),
    ],
)
def test_a_slow_step_says_what_differed(extra, said):
    def fill(builder, step, start):
        builder.span("train", start, start + 100 * MS)
        if step == 6:
            builder.span(start=start + 100 * MS, end=start + 500 * MS, **extra)

    finding = only(loop(fill, length=lambda step: (500 if step == 6 else 100) * MS))
    assert (finding.code, finding.step, finding.saving_ns) == ("slow_step", 6, 400 * MS)
    assert said in finding.message


def test_a_slow_step_gives_the_shapes_that_differed():
    def fill(builder, step, start):
        rows = 512 if step == 6 else 100
        inputs = {"Input Dims": [[rows, 8]]}
        builder.span("aten::mm", start, start + rows * MS, Kind.OPERATOR, args=inputs)

    finding = only(loop(fill, length=lambda step: (512 if step == 6 else 100) * MS))
    assert "the inputs of mm were 512x8, against 100x8" in finding.message


def test_a_brief_pause_of_the_machine_is_no_slow_step():
    def length(step):
        return (9 if step == 6 else 1) * MS

    def fill(builder, step, start):
        builder.span("train", start, start + length(step))

    assert problems(loop(fill, 30, length)) == []


def training_with(extras):
    """Steps of 10 ms. `extras` has a name, an operator and a count for those that do more."""

    def fill(builder, step, start):
        builder.span("aten::linear", start, start + 4 * MS, Kind.OPERATOR)
        builder.span("AddmmBackward0", start + 4 * MS, start + 10 * MS, Kind.OPERATOR)
        if step in extras:
            name, operator, _ = extras[step]
            builder.span(name, start + 10 * MS, start + length(step))
            for at in range(start + 10 * MS, start + length(step), 4 * MS):
                builder.span(operator, at, at + 4 * MS, Kind.OPERATOR)

    def length(step):
        return (10 + 4 * extras.get(step, [0])[-1]) * MS

    return loop(fill, 30, length)


@pytest.mark.parametrize("name", ["evaluate", "retrieval", "rebuild_index"])
def test_an_evaluation_is_known_by_its_forward_passes_and_not_by_its_name(name):
    assert problems(training_with({6: (name, "aten::linear", 100)})) == []
    assert only(training_with({6: (name, "aten::sort", 100)})).step == 6


def test_one_slow_step_hides_no_other():
    extras = {6: ("test", "aten::linear", 150), 12: ("save", "aten::sort", 100)}
    extras |= {20: ("plot", "aten::histc", 80)}
    assert [(x.code, x.step) for x in problems(training_with(extras))] == [
        ("slow_step", 12),
        ("slow_step", 20),
    ]


@pytest.mark.parametrize(
    ("gradient_us", "operators", "is_blamed"),
    [(8000, 80, True), (1600, 4, True), (1600, 8, False), (200, 4, False)],
)
def test_an_embedding_is_blamed_for_the_optimizer_only_if_it_is_large(
    gradient_us, operators, is_blamed
):
    def fill(builder, step, start):
        update, length = start + 20 * MS, 80 * MS // operators
        name = "aten::embedding_dense_backward"
        builder.span(name, start, start + gradient_us * US, Kind.OPERATOR)
        builder.span("Optimizer.step#Adam.step", update, update + 80 * MS, Kind.SCOPE)
        for at in range(update, update + 80 * MS, length):
            builder.span("aten::sqrt", at, at + length, Kind.OPERATOR)

    finding = only(loop(fill))
    assert (finding.code, "sparse=True" in finding.advice) == ("optimizer", is_blamed)


def test_a_function_is_not_taken_to_load_data_because_of_its_name():
    def fill(builder, step, start):
        builder.span("load_balancing_loss", start, start + 70 * MS)

    assert problems(loop(fill)) == []


def test_tiny_operators_are_charged_to_the_function_that_issued_them():
    def fill(builder, step, start):
        builder.span("model", start, start + 5 * MS)
        builder.span("aten::mm", start, start + 5 * MS, Kind.OPERATOR)
        builder.span("loss", start + 5 * MS, start + 10 * MS)
        for time in range(start + 5 * MS, start + 9 * MS, 10 * US):
            builder.span("aten::add", time, time + 4 * US, Kind.OPERATOR)

    finding = only(loop(fill, length=lambda step: 10 * MS))
    assert (finding.code, finding.names) == ("tiny_operators", ["loss"])
    assert finding.message.startswith("400 tiny operators a step, such as add")


@pytest.mark.parametrize(("frames", "expected"), [("0/{}", ["recompile"]), ("{}/0", [])])
def test_compiling_the_same_code_again_is_a_finding_and_compiling_other_code_is_not(
    frames, expected
):
    builder = TraceBuilder()
    for count, start in enumerate(range(0, 400 * MS, 100 * MS)):
        builder.span("_compile.compile_inner (dynamo_timed)", start, start + 90 * MS, Kind.OPERATOR)
        region = f"Torch-Compiled Region: {frames.format(count)}"
        builder.span(region, start + 91 * MS, start + 99 * MS, Kind.OPERATOR)
    assert [finding.code for finding in problems(builder)] == expected


def test_memory_that_grows_names_the_code_that_keeps_it():
    def fill(builder, step, start):
        builder.span("remember", start, start + MS)
        sizes = {"bytes": 1 << 20, "address": step + 1, "total_allocated": (step + 1) << 20}
        builder.mark("[memory]", start + US, Kind.ALLOCATION, **sizes)

    finding = only(loop(fill))
    assert (finding.code, finding.names[0], finding.saving_ns) == (
        "memory_growth",
        "remember",
        None,
    )


def test_a_starved_device_blames_the_launching_thread():
    finding = only(worked_example())
    assert (finding.code, finding.names[0], finding.saving_ns) == ("queue_starved", "C", 70)


def test_many_short_gaps_are_launch_bound():
    builder = TraceBuilder().span("layers", 0, 5 * MS)
    for number, time in enumerate(range(0, 5 * MS, 50 * US)):
        builder.launch(time, time + US, number).kernel(time + US, time + 6 * US, correlation=number)
    assert (only(builder).code, only(builder).names) == ("launch_bound", ["layers"])


def test_a_synchronising_call_is_charged_no_more_than_it_waited():
    builder = TraceBuilder().launch(0, US, 1).kernel(US, 30 * MS, correlation=1)
    builder.span("log", 2 * US, 31 * MS).span("aten::item", 3 * US, 31 * MS, Kind.OPERATOR)
    builder.launch(MS, 30 * MS + US, 2, "cudaStreamSynchronize").span("plan", 31 * MS, 130 * MS)
    builder.launch(130 * MS, 131 * MS, 3).kernel(130 * MS + US, 140 * MS, correlation=3)
    assert [(x.code, x.names, x.saving_ns // MS) for x in problems(builder)] == [
        ("queue_starved", ["plan"], 39),  # the device has only that much work to overlap
        ("synchronisation", ["log", "aten::item"], 29),
    ]


@pytest.mark.parametrize(
    ("name", "kind", "code"),
    [
        ("ncclKernel_AllReduce", Kind.KERNEL, "exposed_communication"),
        ("Memcpy HtoD", Kind.DEVICE_COPY, "copies"),
    ],
)
def test_moving_data_is_a_finding_only_where_no_compute_hides_it(name, kind, code):
    def trace(start):
        builder = TraceBuilder().span("ProfilerStep#0", 0, 100, Kind.SCOPE).kernel(0, 70, "gemm")
        return builder.kernel(start, start + 30, name, kind, stream=8)

    assert [(x.code, x.names) for x in problems(trace(70))] == [(code, [name])]
    assert problems(trace(40)) == []


def backlog(length=10 * MS, run=None):
    builder = TraceBuilder().span("main", 0, run or 20 * length)
    for ticket in range(40):
        start = ticket // 2 * length
        builder.enqueue("jobs", 0, ticket)
        builder.task("jobs", start, start + length, ticket, "download", thread=2 + ticket % 2)
    return builder


@pytest.mark.parametrize(("on_cpu", "advice"), [(0.01, "add workers"), (0.5, "GIL"), (0.99, None)])
def test_a_backlog_is_a_finding_unless_the_workers_keep_the_cores_busy(on_cpu, advice):
    metadata = {"machine": {"cores": "2"}, "executor_cpu_shares": {"jobs": on_cpu}}
    found = problems(backlog(), metadata=metadata)
    assert [(x.code, x.names[0], advice in x.advice) for x in found] == (
        [("queue_backlog", "download", True)] if advice else []
    )


def test_a_pool_that_lived_for_a_moment_of_the_run_is_no_finding():
    assert problems(backlog(run=45_000 * MS)) == []


def test_idle_workers_blame_the_thread_that_feeds_them():
    builder = TraceBuilder()
    for ticket, start in enumerate(range(0, 100 * MS, 10 * MS)):
        builder.span("parse", start, start + 10 * MS).enqueue("jobs", start + 10 * MS, ticket)
        builder.task("jobs", start + 10 * MS, start + 11 * MS, ticket)
    assert (only(builder).code, only(builder).names[0]) == ("queue_starved", "parse")


@pytest.mark.parametrize(("pause", "expected"), [(0, "queue_backlog"), (300 * MS, "queue_starved")])
def test_tasks_that_come_in_bursts_are_not_taken_for_tasks_that_are_too_small(pause, expected):
    """Each task takes 1 ms. With no pause between bursts, 3 ms pass before the next one starts."""
    builder, period = TraceBuilder(), MS if pause else 4 * MS
    for burst in range(5):
        start = burst * (100 * period + pause)
        builder.span("index", start + 100 * period, start + 100 * period + pause)
        for at in range(100):
            ticket, began = 100 * burst + at, start + at * period
            builder.enqueue("jobs", start, ticket).task("jobs", began, began + MS, ticket)
    assert only(builder).code == expected


@pytest.mark.parametrize(("length", "expected"), [(20, ["event_loop_blocked"]), (150, [])])
def test_calls_block_an_event_loop_unless_other_tasks_run_meanwhile(length, expected):
    builder = TraceBuilder()
    for task, start in enumerate(range(0, 100 * MS, 20 * MS)):
        track = Track(HOST, None, f"Task-{task}", is_task=True)
        builder.span("handle (app.py:1)", start, start + length * MS, Kind.CALL, track=track)
    assert [x.code for x in problems(builder, metadata={"traced_calls": "own"})] == expected


@pytest.mark.parametrize(("call_ns", "threads_help"), [(20 * MS, True), (20_000, False)])
def test_threads_are_not_advised_for_a_loop_that_python_code_keeps_busy(call_ns, threads_help):
    builder = TraceBuilder()
    for task, start in enumerate(range(0, 100 * MS, 20 * MS)):
        track = Track(HOST, None, f"Task-{task}", is_task=True)
        builder.span("handle (app.py:1)", start, start + 20 * MS, Kind.CALL, track=track)
        for at in range(start, start + 20 * MS, call_ns):
            builder.span("render (app.py:9)", at, at + call_ns, Kind.CALL, track=track)
    [finding] = problems(builder, metadata={"traced_calls": "all"})
    assert ("asyncio.to_thread" in finding.advice) == threads_help
    assert (finding.saving_ns is not None) == threads_help


NAMES = st.sampled_from(
    [
        *(("work", Kind.SPAN), ("f (a.py:1)", Kind.CALL), ("aten::to", Kind.OPERATOR)),
        *(("ProfilerStep#1", Kind.SCOPE), ("Optimizer.step#SGD.step", Kind.SCOPE)),
        *((NEXT_BATCH, Kind.SCOPE), ("gloo:barrier", Kind.SCOPE), ("import x", Kind.IMPORT)),
        *(
            ("gc generation 0", Kind.GC),
            ("MmBackward0", Kind.OPERATOR),
            ("nn.Module: A_0", Kind.CALL),
        ),
        *(("cudaDeviceSynchronize", Kind.RUNTIME), ("k", Kind.KERNEL), ("job", Kind.TASK)),
        ("x.compile_inner (dynamo_timed)", Kind.OPERATOR),
    ]
)
SPANS = st.tuples(
    NAMES, st.integers(0, 40), st.integers(0, 20), st.sampled_from([100, 2]), st.booleans()
)


@given(st.lists(SPANS, max_size=25), st.sampled_from([1, 100 * MS]))
def test_any_jumble_of_spans_is_answered(spans, unit):
    builder = TraceBuilder()
    for number, ((name, kind), start, length, thread, clipped) in enumerate(spans):
        times = start * unit, (start + length) * unit
        if kind == Kind.KERNEL:
            builder.launch(times[0] // 2, times[0] // 2, number).kernel(*times, correlation=number)
        elif kind == Kind.TASK:
            builder.enqueue("jobs", times[0] // 2, number).task("jobs", *times, number)
        else:
            extras = {"sequence": number % 3} | ({"clipped": 1} if clipped else {})
            builder.span(name, *times, kind, thread, **extras)
    trace = builder.build()
    assert all(x.message and (x.saving_ns or 0) >= 0 for x in tickline.explain(trace).findings)
    assert all(x.blocked_ns <= x.host_ns for x in tickline.steps(trace).steps)
    assert str(tickline.summarize(trace, by="module"))


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("cuda-2021-resnet50", "data_wait"),
        ("cuda-h100-bert", "launch_bound"),
        ("cuda-graph-launch", "synchronisation"),
        ("cuda-triton", "queue_starved"),
        ("torch-cpu-stacks", "hotspot"),
    ],
)
def test_real_traces_lead_with_their_known_problem(real_traces, name, code):
    assert tickline.explain(real_traces / f"{name}.json.gz").findings[0].code == code


@pytest.mark.parametrize(("how", "is_blocked"), [("one by one", False), ("together", True)])
def test_a_blocking_task_is_a_problem_only_if_another_is_kept_waiting(how, is_blocked):
    async def cell():
        sleep(0.03)

    async def main():
        if how == "together":
            await asyncio.gather(*(cell() for _ in range(6)))
        for _ in range(6 if how == "one by one" else 0):
            await asyncio.create_task(cell())

    trace = record(lambda: asyncio.run(main()), calls="own", executors=True)
    assert (
        "event_loop_blocked" in [x.code for x in tickline.explain(trace).findings]
    ) == is_blocked
