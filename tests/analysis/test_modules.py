"""Each module keeps its own row and its own time, whatever is hooked to it or recomputed."""

import time

import pytest

import tickline
from support.recording import record

torch = pytest.importorskip("torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint

PAUSE_NS = 50e6


class Slow(torch.nn.Module):
    def forward(self, x):
        time.sleep(PAUSE_NS / 1e9)
        return x.tanh()


def rows_of(work):
    return {
        row.key: row for row in tickline.summarize(record(work, with_modules=True), by="module")
    }


def test_a_hook_on_a_layers_output_counts_as_that_layers_backward_time():
    def watch(module, inputs, output):
        output.register_hook(lambda gradient: time.sleep(PAUSE_NS / 1e9) or gradient.clamp(-1, 1))

    model = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Sigmoid())
    model[0].register_forward_hook(watch)
    rows = rows_of(lambda: model(torch.ones(4, requires_grad=True)).sum().backward())
    assert rows["0"].backward_ns > PAUSE_NS


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_recomputation_is_charged_to_what_is_recomputed(use_reentrant):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.block = torch.nn.Sequential(Slow(), torch.nn.LayerNorm(4))

        def forward(self, x):
            return checkpoint(self.block, x, use_reentrant=use_reentrant)

    model = Model()
    rows = rows_of(lambda: model(torch.ones(4, requires_grad=True)).sum().backward())
    slow, norm = rows["block.0"], rows["block.1"]
    assert (slow.count, norm.count) == (1, 1)
    assert slow.backward_ns > PAUSE_NS
    assert 0 < norm.backward_ns <= rows["block"].backward_ns - slow.backward_ns


def test_models_that_are_alive_together_keep_their_rows_and_those_made_afresh_share_one():
    models = [torch.nn.Linear(4, 4) for _ in range(4)]
    rows = rows_of(lambda: [torch.nn.ReLU()(model(torch.ones(4))) for model in models])
    counts = {name: row.count for name, row in rows.items()}
    assert counts == {"ReLU": 4} | {f"Linear_{at}": 1 for at in range(4)}
