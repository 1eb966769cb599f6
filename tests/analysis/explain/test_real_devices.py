"""Real GPU traces with known problems. The expected answers are model-labelled."""

import re

import pytest

import tickline
from tickline._analysis.copies import copy_engines
from tickline._analysis.intervals import union_of_rows
from tickline._analysis.run import Run

MS = 10**6


@pytest.fixture(scope="module")
def explained(diagnosed_traces):
    known = {}

    def explain(name):
        if name not in known:
            (path,) = [
                path
                for pattern in (f"*/{name}", f"*/{name}.json.gz")
                for path in diagnosed_traces.parent.glob(pattern)
            ]
            known[name] = tickline.explain(path)
        return known[name]

    return explain


def finding(explanation, code):
    return next(x for x in explanation.findings if x.code == code)


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("h100-timesformer", ["queue_starved", "unfused_attention"]),
        ("h100-owl", ["data_wait", "unfused_attention"]),
        ("h100-qwen", ["unfused_kernels"]),
        ("mi210-convnet", ["layout"]),
        ("v100-fp32", ["precision"]),
        ("first-use", ["first_use"]),
        ("sum-with-syncs", ["synchronisation"]),
        ("sum-on-device", ["launch_bound", "unfused_kernels"]),
        ("copies-blocking", ["copies", "synchronisation", "precision"]),
        ("mi300-resnet-ddp", ["exposed_communication"]),
        ("nsight-h100.sqlite", ["copies"]),
        ("rocm-timesformer", ["queue_starved", "unfused_attention", "below_roofline"]),
        ("cuda-2021-resnet50-four-workers", ["launch_bound", "optimizer"]),
        ("cuda-large", ["launch_bound", "frequent_collectives", "unfused_kernels"]),
        ("cuda-alexnet", ["first_use"]),
        ("one-slow-worker", ["straggler"]),
        ("uneven-stages", ["imbalance"]),
        ("uneven-lengths", ["imbalance"]),
        ("sglang-prefill", []),
        ("vllm-mixed", []),
        ("vllm-decode-capture", ["first_use"]),
        ("vllm-mixed-capture", ["first_use"]),
    ],
)
def test_the_problems_are_found_in_order(explained, name, codes):
    assert [x.code for x in explained(name).findings if x.code != "hotspot"] == codes


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("h100-timesformer", "queue_starved", ["58%", "preprocess"]),
        ("h100-timesformer", "unfused_attention", ["80%", "TimesformerSelfAttention"]),
        ("h100-owl", "unfused_attention", ["87%", "Misaligned products are 41%", "5185"]),
        ("h100-qwen", "unfused_kernels", ["54%", "46%", "Qwen2Attention", "Qwen2RMSNorm"]),
        ("mi210-convnet", "layout", ["15%", "channels_last", "MIOPEN"]),
        ("v100-fp32", "precision", ["58%", "autocast", "torch.float16"]),
        ("first-use", "first_use", ["8.29s"]),
        ("copies-blocking", "copies", ["Pageable", "pin_memory"]),
        ("mi300-resnet-ddp", "exposed_communication", ["at best take a step from 19ms"]),
        ("nsight-h100.sqlite", "copies", ["Pinned", "only 22.4ms of compute", "Copy less"]),
        ("rocm-timesformer", "unfused_attention", ["64%"]),
        ("rocm-timesformer", "below_roofline", ["bmm 37632x8x64", "2% of their roofline"]),
        ("cuda-2021-resnet50-four-workers", "optimizer", ["16%", "483 kernels"]),
        ("cuda-large", "frequent_collectives", ["404", "11us", "21%"]),
        ("one-slow-worker", "straggler", ["Rank 0", "backward-compute", "45.1s", "19.1s"]),
        ("uneven-stages", "imbalance", ["stages", "ranks 3, 7", "Move layers"]),
        ("uneven-lengths", "imbalance", ["keeps changing", "similar length"]),
    ],
)
def test_a_finding_has_its_share_its_place_and_its_remedy(explained, name, code, words):
    found = finding(explained(name), code)
    text = f"{found.message} {found.advice} {found.names}"
    assert [word for word in words if word not in text] == []


def test_no_advice_is_given_that_cannot_help(explained):
    assert "TF32" not in finding(explained("v100-fp32"), "precision").advice
    pinned = finding(explained("nsight-h100.sqlite"), "copies")
    assert (pinned.saving_ns, re.search(r"\bpin", pinned.advice, re.IGNORECASE)) == (None, None)


@pytest.mark.parametrize(
    ("name", "before_ms", "repeats", "after_ms"),
    [
        ("sum-with-syncs", 183.5, 1, 92.5),
        ("copies-blocking", 274.3, 1, 197.0),
        ("cuda-2021-resnet50", 176, 6, 127),
        # These three are the ideal steps of the paper that published the traces.
        ("one-slow-worker", 46_300, 12, 23_500),
        ("uneven-stages", 2_170, 12, 1_840),
        ("uneven-lengths", 9_070, 12, 5_900),
    ],
)
def test_a_prediction_is_near_what_the_fix_gave(explained, name, before_ms, repeats, after_ms):
    saved_ms = explained(name).findings[0].saving_ns / MS / repeats
    assert before_ms - saved_ms == pytest.approx(after_ms, rel=0.2)


def test_queue_leads_with_the_idle_time_of_the_whole_step(diagnosed_traces):
    report = tickline.queue_depth(diagnosed_traces / "h100-timesformer.json.gz")
    (device,) = report.devices
    assert (device.idle_in_steps_ns // MS, device.steps_ns // MS, device.idle_ns // MS) == (
        224,
        382,
        1,
    )
    assert "(58.58%)" in str(report).splitlines()[0]


def test_a_step_takes_the_devices_period_where_the_host_runs_ahead(diagnosed_traces):
    (steady,) = tickline.steps(diagnosed_traces / "mi300-resnet-ddp.json.gz").steady
    assert steady.median_ns == pytest.approx(19.0 * MS, rel=0.01)


def busiest_resource_ns(run):
    """The longest time for which one stream or one copy engine is at work."""
    streams = [queue.tasks.row for device in run.devices for queue in device.queues]
    engines = [
        device.tasks.row[copies]
        for device in run.devices
        for copies in copy_engines(run.outline, device.tasks.row)
    ]
    return max(union_of_rows(run.spans, rows).length for rows in [*streams, *engines])


# Their remedies make the device's work itself smaller.
SHORTENS_TASKS = {
    *("unfused_attention", "unfused_kernels", "precision", "misaligned", "layout"),
    *("below_roofline", "recomputation", "slow_step"),
}


def test_no_prediction_is_below_what_a_stream_or_a_copy_engine_must_do(diagnosed_traces):
    folders = (diagnosed_traces.parent / x for x in ("traces", "devices", "diagnoses"))
    paths = [x for folder in folders for x in folder.rglob("*") if x.suffix in (".gz", ".sqlite")]
    checked = 0
    for path in paths:
        if path.name.startswith("execution-trace"):
            continue
        trace = tickline.load(path)
        if not (run := Run.of(trace)).devices:
            continue
        floor, length = busiest_resource_ns(run), run.recorded.length
        for found in tickline.explain(trace).findings:
            if found.saving_ns is not None:
                checked += 1
                least = length - floor if found.code not in SHORTENS_TASKS else length
                assert found.saving_ns <= least, (path.name, found.code)
        launches = {"cuda*": 0} if "cudaLaunchKernel" in run.names else {}
        assert tickline.what_if(trace, launches).predicted_ns >= floor, path.name
    assert checked > 20
