"""For tracking over time with pytest-benchmark: `pytest benchmarks --benchmark-autosave`."""

import pytest

import tickline

SPANS = 10_000


def nested_spans():
    for _ in range(SPANS // 2):
        with tickline.span("outer"):
            with tickline.span("inner"):
                pass


def recorded(work=nested_spans):
    with tickline.profile() as profile:
        work()
    return profile


def test_spans_when_not_recording(benchmark):
    with tickline.profile(schedule=tickline.schedule(wait=1, warmup=1, active=1)) as profile:
        benchmark(nested_spans)  # while the schedule waits
        profile.step()
        profile.step()
        nested_spans()
    counts = {row.key: row.count for row in profile.key_averages()}
    assert counts["outer"] + counts["inner"] == SPANS


def test_spans_when_recording(benchmark):
    assert len(benchmark(recorded).trace) == SPANS


def test_stop_and_table(benchmark):
    def table(profile):
        return profile.key_averages().table()

    assert "inner" in benchmark.pedantic(table, setup=lambda: ([recorded()], {}), rounds=50)


@pytest.mark.parametrize("suffix", [".json", ".json.gz"])
def test_export(benchmark, tmp_path, suffix):
    path = tmp_path / f"trace{suffix}"
    benchmark(tickline.export, recorded().trace, path)
    assert path.stat().st_size > SPANS


def test_queue_depth(benchmark):
    def tasks():
        for ticket in [tickline.enqueue("jobs") for _ in range(SPANS)]:
            with tickline.dequeue(ticket):
                pass

    assert benchmark(tickline.queue_depth, recorded(tasks).trace).queues[0].max_depth == SPANS
