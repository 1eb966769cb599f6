"""Gradient checkpointing, as real torch does it and on a device."""

import pytest

import tickline
from support.traces import complete, kernel_event, launch_event, write_trace
from tickline._analysis.explain.checks.hotspot import working_times
from tickline._analysis.run import Run


def found_in(trace):
    return [x for x in tickline.explain(trace).findings if x.code == "recomputation"]


@pytest.mark.parametrize("way", ["plain", "create_graph", "reentrant", "not reentrant"])
def test_only_checkpointing_is_taken_for_it(way):
    torch = pytest.importorskip("torch")
    from torch.utils.checkpoint import checkpoint

    layers = [x for _ in range(4) for x in (torch.nn.Linear(512, 512), torch.nn.Tanh())]
    model, batch = torch.nn.Sequential(*layers), torch.ones(256, 512, requires_grad=True)
    model.requires_grad_(False)  # so that the forward pass is a large share of a step

    def step():
        if "reentrant" in way:
            checkpoint(model, batch, use_reentrant=way == "reentrant").sum().backward()
        else:
            torch.autograd.grad(model(batch).sum(), batch, create_graph=way == "create_graph")

    step()
    with tickline.profile() as profile:
        for _ in range(12):
            step()
    names = [finding.names[0] for finding in found_in(profile.trace)]
    assert names == (["aten::linear"] if "reentrant" in way else [])


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_what_is_recomputed_is_not_charged_to_the_node_that_asked_for_it(is_reentrant):
    torch = pytest.importorskip("torch")
    from torch.utils.checkpoint import checkpoint

    layers = torch.nn.Linear(8, 4096), torch.nn.Linear(4096, 8), torch.nn.LayerNorm(8)
    model, batch = torch.nn.Sequential(*layers), torch.ones(256, 8, requires_grad=True)
    with tickline.profile(profile_memory=True) as profile:
        checkpoint(model, batch, use_reentrant=is_reentrant).sum().backward()
    run = Run.of(profile.trace)

    (ledger,) = run.ledgers
    at_peak = {x.names[0]: x.bytes for x in ledger.shares(ledger.at_peak, "operator")}
    hidden_bytes = 256 * 4096 * 4
    assert {name for name, size in at_peak.items() if size >= hidden_bytes} == {
        "aten::linear",
        "autograd::engine::evaluate_function: AddmmBackward0",
    }
    linear = [
        row for row, label in enumerate(run.spans.label) if run.names[label] == "aten::linear"
    ]
    # The reentrant way runs the first pass inside an operator of its own.
    expected = run.spans.duration[linear[2:] if is_reentrant else linear].sum()
    assert (len(linear), working_times(run).by_operator["aten::linear"]) == (4, expected)


def test_on_a_device_the_saving_is_the_time_of_the_kernels(tmp_path):
    node, events = "autograd::engine::evaluate_function: MulBackward0", []
    numbered = {"Sequence number": 7}
    for step in range(5):
        start = 10_000 * step
        events += [
            complete(f"ProfilerStep#{step}", start, 10_000, "user_annotation"),
            complete(node, start, 100, "cpu_op"),
            complete("aten::linear", start, 20, "cpu_op", **numbered),
            launch_event(start + 5, 2 * step + 1),
            kernel_event(start + 20, 3000, 2 * step + 1),
            complete("aten::mul", start + 30, 20, "cpu_op"),
            launch_event(start + 35, 2 * step + 2),
            kernel_event(start + 3020, 6900, 2 * step + 2),
            complete("cudaDeviceSynchronize", start + 200, 9730, "cuda_runtime"),
        ]
    (finding,) = found_in(write_trace(tmp_path / "trace.json", events))
    assert finding.saving_ns == pytest.approx(5 * 3_000_000, rel=0.02)
