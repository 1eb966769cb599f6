"""`prof.profiler`. Its comparison with torch's is among the tests that need torch."""

import pytest

import tickline
from support.recording import mark
from tickline.profiler import profile, schedule


def names(inner):
    return [event.name for event in inner.function_events if event.name.startswith("step")]


def test_it_is_none_until_the_first_cycle_warms_up():
    with profile(schedule=schedule(wait=1, warmup=1, active=1)) as prof:
        assert prof.profiler is None
        prof.step()
        early = prof.profiler
        prof.step()
        mark("step")
        assert "unfinished" in str(early)
    assert early is prof.profiler
    assert names(early) == ["step"]
    assert 0 < early.profiling_start_time_ns <= early.profiling_end_time_ns


@pytest.mark.parametrize(
    ("accumulates", "expected"),
    [(False, [["step 1"], ["step 3"]]), (True, [["step 1", "step 3"]] * 2)],
)
def test_each_cycle_has_its_own_unless_they_accumulate(accumulates, expected):
    kept = []
    with profile(
        schedule=schedule(wait=0, warmup=1, active=1),
        on_trace_ready=lambda prof: kept.append(prof.profiler),
        acc_events=accumulates,
    ) as prof:
        for step in range(4):
            mark(f"step {step}")
            prof.step()
    assert list(map(names, kept)) == expected
    assert len({inner.trace_id for inner in kept}) == (1 if accumulates else 2)


def test_its_totals_and_exports_are_those_of_the_events(tmp_path):
    with profile() as prof, tickline.span("outer"):
        mark("inner", 3)
    inner = prof.profiler
    assert inner.self_cpu_time_total == prof.events().self_cpu_time_total > 0
    assert inner.total_average().count == 4
    assert str(inner).count("inner") == 3
    inner.export_chrome_trace(tmp_path / "trace.json", {"job": '"mine"'})
    assert tickline.load(tmp_path / "trace.json").metadata["job"] == "mine"
    assert "job" not in prof.trace.metadata


def test_kineto_results_says_what_to_use_instead():
    with profile() as prof:
        pass
    with pytest.raises(tickline.TicklineError, match=r"use prof\.events\(\)"):
        _ = prof.profiler.kineto_results
    assert getattr(prof.profiler, "kineto_results", None) is None
