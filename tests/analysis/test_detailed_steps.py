"""A run with operators in only some steps, which they slow, gets the answers of a perfect one."""

import random

import numpy as np
import pytest

import tickline
from support.traces import HOST, TraceBuilder, note_counts, rows_by_name
from tickline._analysis.explain.analysis import Explain
from tickline._analysis.run import Run
from tickline._analysis.steps.analysis import Steps
from tickline._analysis.steps.stretches import overhead_of_step
from tickline._cli.main import main
from tickline._model.columns import Events
from tickline._model.kinds import DETAIL_CATEGORY, Kind
from tickline._model.notes import make_note
from tickline._model.trace import Label, Trace, timeline_of
from tickline._model.windows import InMemory
from tickline._text.units import format_time

US = 1000
STEPS, FIRST_STEPS, OPERATOR_NS = 200, 30, 3 * US


def is_sampled(step):
    return step < FIRST_STEPS or step % 22 in (11, 12)


class Job:
    """Lays out steps one after another. Recording an operator takes time, inside it and before."""

    def __init__(self, is_budgeted, operator_ns=OPERATOR_NS):
        self.builder, self.now, self.launches = TraceBuilder(), US, 0
        self.is_budgeted, self.is_on = is_budgeted, True
        self.half_cost = is_budgeted * operator_ns // 2

    def operator(self, name, ns, kernel_ns=0):
        start = self.now = self.now + self.is_on * self.half_cost
        self.now += ns + self.is_on * self.half_cost
        if self.is_on:
            self.builder.span(name, start, self.now, Kind.OPERATOR)
        if kernel_ns:
            self.launches += 1
            self.builder.launch(self.now - US, self.now - 1, self.launches)
            self.builder.kernel(self.now, self.now + kernel_ns, correlation=self.launches)

    def span(self, name, work, kind=Kind.SPAN):
        start = self.now
        self.now += kind == Kind.SPAN
        work()
        self.now += kind == Kind.SPAN
        self.builder.span(name, start, self.now, kind)

    def wait(self, ns):
        self.now += ns

    def trace(self, step):
        stretches = []
        for number in range(STEPS):
            self.is_on, start = not self.is_budgeted or is_sampled(number), self.now
            self.span(f"ProfilerStep#{number}", lambda n=number: step(self, n), Kind.SCOPE)
            stretches += [(start, self.now - start)] * self.is_on
        if not self.is_budgeted:
            return self.builder.build()
        timeline = timeline_of(self.builder.build())
        label = Label("operators recorded", Kind.OVERLAY, DETAIL_CATEGORY)
        ids = np.full((2, len(stretches)), [[len(timeline.labels)], [0]], np.int32)
        return Trace(
            timeline.replace(
                labels=[*timeline.labels, label],
                overlays=Events(*np.array(stretches).T.copy(), *ids),
                metadata={"partial_operators": [HOST.pid]},
                notes=[make_note("operators_partial")],
            )
        )


def twins(step, **options):
    return Job(True, **options).trace(step), Job(False).trace(step)


def tiny_loop(job, number):
    job.span("score", lambda: [job.operator("aten::add", 5 * US) for _ in range(100)])
    job.span("project", lambda: job.operator("aten::mm", 700 * US))


def tiny_at_first(job, number):
    count = 100 if number < FIRST_STEPS else 80
    job.span("score", lambda: [job.operator("aten::add", 5 * US) for _ in range(count)])
    job.span("project", lambda: job.operator("aten::mm", 700 * US))


def copies(job, number):
    job.span("prepare", lambda: job.operator("aten::clone", 700 * US))
    job.span("model", lambda: [job.operator(f"aten::op{x}", 10 * US) for x in range(100)])


def launches(job, number):
    job.span("model", lambda: [job.operator(f"aten::op{x}", 10 * US, 6 * US) for x in range(50)])


def waits_for_data(job, number):
    job.span("enumerate(DataLoader)#_Iter.__next__", lambda: job.wait(6000 * US), Kind.SCOPE)
    job.span("model", lambda: [job.operator(f"aten::op{x}", 10 * US) for x in range(200)])


def saves_once(job, number):
    job.span("model", lambda: [job.operator(f"aten::op{x}", 10 * US) for x in range(100)])
    if number == 105:
        job.span("save", lambda: job.wait(50_000 * US))


@pytest.mark.parametrize(
    ("step", "code"),
    [
        *((tiny_loop, "tiny_operators"), (tiny_at_first, "tiny_operators"), (copies, "copies")),
        *((launches, "launch_bound"), (waits_for_data, "data_wait"), (saves_once, "slow_step")),
    ],
)
def test_findings_and_their_savings_are_those_of_the_run_without_us(step, code):
    explanations = [tickline.explain(trace) for trace in twins(step)]
    found, expected = (x.findings for x in explanations)
    costs = [x._diagnoses[0].cost_ns for x in explanations]
    assert [x.code for x in found] == [x.code for x in expected] == [code, "hotspot"]
    assert (found[0].names[0], found[0].step) == (expected[0].names[0], expected[0].step)
    assert found[0].saving_ns == (
        expected[0].saving_ns and pytest.approx(expected[0].saving_ns, rel=0.03)
    )
    assert costs[0] == pytest.approx(costs[1], rel=0.03)
    assert found[0].advice == expected[0].advice
    if step is not tiny_at_first:
        assert [x.message for x in found] == [x.message for x in expected]


@pytest.mark.parametrize("operator_ns", [OPERATOR_NS, 10 * US])
def test_our_cost_is_measured_and_left_out_of_the_steady_figures(operator_ns):
    found, expected = map(tickline.steps, twins(tiny_loop, operator_ns=operator_ns))
    assert not any(step.warm_up for step in found.steps)
    assert [step.detailed for step in found.steps] == list(map(is_sampled, range(STEPS)))
    assert {step.total_ns - step.overhead_ns for step in found.steps} == {1200 * US + 4}
    for key in ("median_ns", "p90_ns", "mean_ns", "forward_ns"):
        ours, theirs = (getattr(report.steady[0], key) for report in (found, expected))
        assert ours == pytest.approx(theirs, abs=operator_ns)
    assert found.steady[0].detailed_steps == sum(map(is_sampled, range(STEPS)))
    assert f"added {format_time(101 * operator_ns)}" in str(found)


def test_noise_is_not_taken_for_our_cost():
    is_detailed, chance = np.array(list(map(is_sampled, range(STEPS)))), random.Random(0)
    runs = (np.array([chance.randint(900, 1100) for _ in range(STEPS)]) for _ in range(200))
    assert sum(overhead_of_step(times, is_detailed) > 0 for times in runs) < 20
    assert "overhead_unmeasured" in note_counts(tickline.steps(Job(True, 0).trace(tiny_loop)))


@pytest.mark.parametrize("name", ["aten::mm", "aten::add", "score"])
def test_a_prediction_is_that_of_the_run_without_us(name):
    found, expected = (tickline.what_if(x, scale={name: 0.5}) for x in twins(tiny_loop))
    assert found.baseline_ns == pytest.approx(expected.baseline_ns, rel=0.001)
    assert found.predicted_ns == pytest.approx(expected.predicted_ns, rel=0.03)
    for ours, theirs in zip(found.steps, expected.steps, strict=True):
        assert ours.predicted_ns == pytest.approx(theirs.predicted_ns, rel=0.03)
    assert sum(piece.critical_ns for piece in found.critical_path) == found.predicted_ns
    assert {x.name for x in found.critical_path if x.partial} == {"aten::mm", "aten::add"}


def test_device_time_by_operator_comes_from_the_detailed_steps():
    found = tickline.queue_depth(twins(launches)[0])
    detailed = sum(map(is_sampled, range(STEPS)))
    assert [row.tasks for row in found.operators] == [detailed] * 50
    assert f"in {detailed} of the {STEPS} steady steps" in str(found)


def test_the_table_of_a_detailed_step_is_whole_and_that_of_another_says_what_it_lacks():
    trace = twins(tiny_loop)[0]
    detailed, plain = (tickline.summarize(trace, step=step) for step in (33, 35))
    assert rows_by_name(detailed)["aten::add"].get("partial") is None
    assert "operators_partial" in note_counts(plain).keys() - note_counts(detailed).keys()


def test_an_operator_that_one_side_missed_is_neither_new_nor_gone(tmp_path, capsys):
    def rarely_sorts(job, number):
        tiny_loop(job, number)
        if number == 105:
            job.operator("aten::sort", US)

    budgeted, exact = twins(rarely_sorts)
    assert "aten::sort" not in rows_by_name(tickline.summarize(budgeted))
    paths = [str(tmp_path / name) for name in ("budgeted.json", "exact.json")]
    for trace, path in zip((budgeted, exact), paths, strict=True):
        tickline.export(trace, path)
    rule = "--exact-count", "aten::sort", "--threshold", "off"
    for sides in (paths, paths[::-1]):
        assert rows_by_name(tickline.diff(*sides))["aten::sort"]["partial"]
        assert main(["gate", "--baseline", sides[0], "--candidate", sides[1], *rule]) == 2
        assert "partial_span" in "".join(capsys.readouterr())


def test_slices_change_no_answer():
    trace = twins(tiny_loop)[0]
    timeline = timeline_of(trace)
    cuts = sorted(random.Random(0).sample(range(timeline.extent()[1]), 5))
    sliced, whole = Run(InMemory(timeline, cuts)), Run.of(trace)
    assert Steps().answer(sliced).to_dict() == Steps().answer(whole).to_dict()
    found, expected = (Explain().answer(run).findings for run in (sliced, whole))
    assert [x.message for x in found] == [x.message for x in expected]
