"""Well-formed JSON whose events make little sense. The scanner itself is fuzzed by run.sh."""

import json

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tickline
from support.traces import answers_of, strict_json

ODD = st.sampled_from([None, True, "", "x", -1, 1.5, 2**63, -(2**63), 1e400, [], {"a": []}])
SMALL = st.integers(0, 3) | ODD
TIME = st.integers(0, 9) | st.integers(0, 9) | st.sampled_from([1.7e15, -5, "2"]) | ODD
NAMES = [
    *("ProfilerStep#1", "Optimizer.step#SGD", "enumerate(DataLoader)#", "cudaStreamSynchronize"),
    *("Memcpy HtoD", "dma_request", "ncclKernel", "[memory]", "process_name", "thread_name"),
]
CATEGORIES = [
    *("kernel", "gpu_memcpy", "mtia_ccp_events", "cuda_runtime", "cpu_op", "cuda_sync"),
    *("queue_task", "queue_enqueue", "profiler_step", "counter", "host_memcpy"),
]
ARGUMENTS = [
    *("correlation", "External id", "device", "stream", "bytes", "size", "direction", "queue"),
    *("value", "Bytes", "Device Id", "name", "lane_of", "source", "rank", "tickline.async"),
]
EVENTS = st.fixed_dictionaries(
    {"ph": st.sampled_from("XXXXXXBEiCMbs"), "ts": TIME, "dur": TIME},
    optional={
        "name": st.sampled_from(NAMES) | ODD,
        "cat": st.sampled_from(CATEGORIES),
        "pid": SMALL,
        "tid": SMALL,
        "id": SMALL,
        "args": st.dictionaries(st.sampled_from(ARGUMENTS), SMALL, max_size=4),
    },
)


def test_every_analysis_answers_and_an_export_keeps_the_answers(tmp_path):
    @settings(max_examples=150, phases=[Phase.generate])
    @given(st.lists(EVENTS, min_size=4, max_size=25), st.sampled_from([{}, {"tickline": {}}]))
    def check(events, members):
        (tmp_path / "in.json").write_text(json.dumps({"traceEvents": events, **members}))
        trace = tickline.load(tmp_path / "in.json")
        for name in ("summarize", "queue_depth", "copies", "steps", "get_optimizable_events"):
            result = getattr(tickline, name)(trace)
            assert str(result)
            json.dumps(result.to_dict(), allow_nan=False)
        tickline.export([trace, trace], tmp_path / "merged.json", min_duration="1us")
        strict_json((tmp_path / "merged.json").read_bytes())
        tickline.export(trace, tmp_path / "out.json")
        assert answers_of(tickline.load(tmp_path / "out.json")) == answers_of(trace)

    check()
