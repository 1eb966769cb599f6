"""The outline of a trace stands in for the whole when ranks are compared."""

from hypothesis import example, given
from hypothesis import strategies as st

from support.traces import TraceBuilder
from tickline._analysis.outline import Outline
from tickline._analysis.steps.split import outside_collectives, split_steps
from tickline._model.kinds import Kind
from tickline._model.trace import timeline_of

MS = 10**6


def loop_after_start_up(start_up_ms, work_ms, is_marked):
    """A loop whose steps end with `step()` or with the optimizer, so nothing marks its start."""
    builder, now = TraceBuilder(), start_up_ms * MS
    builder.span("set up", 0, now)
    if is_marked:
        builder.mark("ProfilerStep#0", 0, Kind.STEP)
    for step, work in enumerate(work_ms, 1):
        for name, kind, length in [
            ("aten::mm", Kind.OPERATOR, work),
            ("gloo:all_reduce", Kind.SCOPE, 2),
            ("update" if is_marked else "Optimizer.step#SGD.step", Kind.SCOPE, 1),
        ]:
            builder.span(name, now, now + length * MS, kind)
            now += length * MS
        if is_marked:
            builder.mark(f"ProfilerStep#{step}", now, Kind.STEP)
    return timeline_of(builder.build())


def compared(timeline):
    return outside_collectives(split_steps(timeline))


@given(st.integers(1, 1000), st.lists(st.integers(1, 200), min_size=1, max_size=8), st.booleans())
@example(1000, [90, 40, 10, 10, 10], True)
@example(1000, [10], True)
def test_the_outline_has_the_same_steady_steps_as_the_whole(start_up_ms, work_ms, is_marked):
    whole, outline = loop_after_start_up(start_up_ms, work_ms, is_marked), Outline()
    outline.add(whole)
    assert compared(outline.timeline()) == compared(whole)


def test_a_slow_second_step_is_warm_up_however_short_the_first_is_estimated_to_be():
    timeline = loop_after_start_up(1000, [10, 40, 10, 10, 10], is_marked=True)
    assert compared(timeline) == {2: 11 * MS, 3: 11 * MS, 4: 11 * MS}
