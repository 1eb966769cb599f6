"""The steps of vLLM and SGLang, and what `explain` says of their phases."""

import pytest

import tickline
from support.gpu_jobs import GEMM, Job, decoding
from support.traces import note_counts

US = 1000


def steps_of(job, folder):
    return tickline.steps(job.save(folder / "server.json")).to_dict()["steps"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("execute_context_2(6144)_generation_3(3)", ("mixed", 5, 6147)),
        ("execute_context_0(0)_generation_8(24)", ("decode", 8, 24)),
        ("execute_9_context_1(sq9sk9sqsq81sqsk81)_generation_0(sq0sk0)", ("prefill", 1, 9)),
        ("step[DECODE bs=32]", ("decode", 32, 32)),
        ("step[DECODE bs=64 g_sq=128 g_sqsq=256 g_sk=131072]", ("decode", 64, 128)),
        ("step[EXTEND bs=15 toks=15360]", ("prefill", 15, 15360)),
        ("step[MIXED bs=2 c=1 g=1 c_sq=5 c_sk=8 g_sq=1]", ("mixed", 2, 6)),
        ("step[MIXED bs=2]", ("mixed", 2, None)),
        ("step[TARGET_VERIFY bs=4]", ("decode", 4, None)),
    ],
)
def test_a_step_has_its_batch_and_is_timed_on_the_device(tmp_path, name, expected):
    job = Job()
    with job.step(0), job.span(name):
        job.kernel("side", 5, stream=8)
        job.kernel(GEMM, 2000, after=9000)
    (step,) = steps_of(job, tmp_path)
    assert (step["phase"], step["requests"], step["tokens"]) == expected
    assert (step["total_ns"], step["warm_up"]) == (2000 * US, False)
    assert step["tokens_per_s"] == (expected[2] and 500 * expected[2])


def test_idle_steps_and_those_whose_work_is_missing_are_left_out(tmp_path):
    job = decoding(8, 0, 8)
    with job.span("execute_context_0(0)_generation_8(8)"):
        job.call("GraphLaunch")
    report = tickline.steps(job.save(tmp_path / "server.json"))
    assert [step.step for step in report.steps] == [0, 2]
    assert note_counts(report)["steps_without_tasks"] == 1


def serving(pause_us):
    """Each prefill computes in float32, and each decode waits for the scheduler."""
    job = Job()
    for _ in range(3):
        job.work("app.py(1): wait_for_requests", pause_us)
        with job.span("step[EXTEND bs=1 toks=4096]"):
            job.kernel("ampere_sgemm_128x64_nn", 50_000)
        for _ in range(10):
            job.sync()
            job.work("app.py(9): schedule", 2_000)
            with job.span("step[DECODE bs=1]"):
                job.kernel(GEMM, 3_000)
        job.sync()
    return job


@pytest.mark.parametrize("pause_us", [0, 500_000, 50_000_000])
def test_each_phase_has_its_own_findings_and_a_wait_for_requests_is_none(tmp_path, pause_us):
    explanation = tickline.explain(serving(pause_us).save(tmp_path / "server.json"))
    found = {(x.phase, x.code): x for x in explanation.findings}
    assert found.keys() == {
        *(("prefill", "precision"), ("prefill", "hotspot")),
        *(("decode", "queue_starved"), ("decode", "hotspot")),
    }
    starved = found["decode", "queue_starved"]
    assert "40% of the decode steps" in starved.message
    assert (starved.names[0], "async scheduling" in starved.advice) == ("app.py(9): schedule", True)


def test_each_phase_has_its_own_median(tmp_path):
    report = tickline.steps(serving(9_000).save(tmp_path / "server.json"))
    assert {(x.phase, round(x.gap_ns, -5)) for x in report.steps} == {
        ("prefill", 0),
        ("decode", 2000 * US),
    }
    assert [(x.phase, x.steps, x.median_ns // US) for x in report.steady] == [
        ("prefill", 3, 50_000),
        ("decode", 30, 3_000),
    ]


@pytest.mark.parametrize(
    ("name", "batch", "time_ms", "rate", "gemm", "attention"),
    [
        ("../traces/rocm-vllm-graph", ("decode", 32, 32), 10.743, 2_979, 0.771, 0.068),
        ("vllm-mixed", ("mixed", 46, 8_192), 156.466, 52_356, 0.898, 0.033),
        ("sglang-prefill", ("prefill", 15, 15_360), 494.002, 31_093, 0.853, 0.041),
    ],
)
def test_real_steps_and_classes(diagnosed_traces, name, batch, time_ms, rate, gemm, attention):
    trace = tickline.load(diagnosed_traces / f"{name}.json.gz")
    (step,) = tickline.steps(trace).steps
    assert (step.phase, step.requests, step.tokens) == batch
    assert (step.total_ns / 1e6, step.tokens_per_s) == pytest.approx((time_ms, rate), rel=0.001)
    times = {row.key: row.total_ns for row in tickline.summarize(trace, by="class")}
    shares = [times[kind] / sum(times.values()) for kind in ("gemm", "attention")]
    assert shares == pytest.approx([gemm, attention], abs=0.0005)
