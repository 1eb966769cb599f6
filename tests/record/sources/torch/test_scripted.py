"""`record_function` in TorchScript, on the releases of torch that have it."""

import zipfile
from typing import Optional

import pytest

from support.models import torch
from support.recording import counts, record
from tickline.profiler import record_function

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


@pytest.fixture
def script():
    return getattr(torch.jit, "script", None) or pytest.skip("this torch has no TorchScript")


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.kept = record_function("kept")

    def forward(self, x):
        with record_function("block", "text"), self.kept:
            return x.relu() + 1


def annotated(x: torch.Tensor, scope: Optional[record_function]):  # noqa: UP045
    if scope is not None:
        with scope:
            x = x + 1
    return x


def test_a_scripted_module_records_its_scopes_and_is_saved_without_tickline(script, tmp_path):
    torch.jit.save(script(Block()), tmp_path / "block.pt")
    with zipfile.ZipFile(tmp_path / "block.pt") as archive:
        assert not any("tickline" in name for name in archive.namelist())
    loaded, results = torch.jit.load(tmp_path / "block.pt"), []
    found = counts(record(lambda: results.append(loaded(torch.ones(2)).tolist())))
    assert (results, found["block"], found["kept"]) == ([[2, 2]], 1, 1)


def test_a_scripted_function_takes_a_scope(script):
    function, x = script(annotated), torch.ones(1)
    assert function(x, None).item() == 1
    assert counts(record(lambda: function(x, record_function("given"))))["given"] == 1
