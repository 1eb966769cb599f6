"""Which host span a kernel's time belongs to."""

import pytest

import tickline
from support.traces import TraceBuilder
from tickline._analysis.tree import Tree
from tickline._model.kinds import Kind
from tickline._model.trace import timeline_of


def operator_times(builder):
    return {row.name: row.device_ns for row in tickline.queue_depth(builder.build()).operators}


def test_the_innermost_operator_owns_a_kernel_and_every_span_around_its_launch_totals_it():
    builder = TraceBuilder().span("outer", 0, 50, Kind.OPERATOR).span("inner", 5, 40, Kind.OPERATOR)
    builder.span("scope", 8, 30, Kind.SCOPE).launch(10, 12, 1).kernel(60, 67, correlation=1)
    timeline = timeline_of(builder.build())
    tree = Tree(timeline)
    names = [timeline.labels[label].name for label in timeline.spans.label]
    assert names[:4] == ["outer", "inner", "scope", "cudaLaunchKernel"]
    assert tree.self_device_ns[:4].tolist() == [0, 7, 0, 0]
    assert tree.device_ns[:4].tolist() == [7, 7, 7, 7]


def test_with_no_operator_around_it_the_launch_call_owns_the_kernel():
    builder = TraceBuilder().span("ProfilerStep#1", 0, 50, Kind.OPERATOR).launch(10, 12, 1)
    assert operator_times(builder.kernel(60, 67, correlation=1)) == {"cudaLaunchKernel": 7}


@pytest.mark.parametrize(
    ("external_id", "correlation", "start", "owner"),
    [
        (4, 1, 60, "aten::mm"),
        (5, 1, 60, "(launch unknown)"),
        (4, 4, 60, "(launch unknown)"),
        (4, 1, 5, "(launch unknown)"),
    ],
    ids=["named", "no such operator", "only repeats the correlation id", "ran before it"],
)
def test_without_a_launch_the_external_id_finds_the_operator(
    external_id, correlation, start, owner
):
    builder = TraceBuilder().span("aten::mm", 10, 50, Kind.OPERATOR, external_id=4)
    builder.kernel(start, start + 7, correlation=correlation, external_id=external_id)
    assert operator_times(builder) == {owner: 7}
