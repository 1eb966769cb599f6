from statistics import mean, stdev

import pytest

import tickline
from support.traces import TraceBuilder, worked_example


def standardised(values):
    return [(value - mean(values)) / stdev(values) for value in values]


def test_the_worked_example_ranks_as_torch_ranks_it():
    events = tickline.get_optimizable_events(worked_example().build(), length=9)
    assert [(e.name, e.idle_ns) for e in events] == [("C", 60), ("D", 15), ("A", 0), ("B", 0)]
    parts = zip(standardised([60 / 90, 15 / 45, 0, 0]), standardised([90, 45, 48, 40]), strict=True)
    assert [e.score for e in events] == pytest.approx([idle + 0.6 * own for idle, own in parts])


def test_by_default_only_the_best_is_given():
    events = tickline.get_optimizable_events(worked_example().build())
    assert [row["name"] for row in events.to_dict()["events"]] == ["C"]
    assert "66.67%" in str(events)


def test_only_spans_of_a_launching_thread_between_the_peak_and_the_last_zero_are_ranked():
    builder = worked_example().span("before the peak", 1, 9).span("after", 241, 300)
    events = tickline.get_optimizable_events(
        builder.span("bystander", 130, 210, thread=2).build(), 9
    )
    assert {event.name for event in events} == set("ABCD")


def test_a_queue_that_never_gets_deep_has_nothing_to_optimize():
    builder = TraceBuilder().span("a", 0, 99)
    for n in range(3):
        builder.launch(n, n + 1, n).kernel(10 + 20 * n, 15 + 20 * n, correlation=n)
    events = tickline.get_optimizable_events(builder.build())
    assert events == []
    assert str(events).startswith("No events to optimize")
