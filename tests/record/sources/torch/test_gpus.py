"""A recording names the GPUs that torch knows."""

from types import SimpleNamespace

import pytest

import tickline
from tickline._analysis.hardware.peaks import known_peak

torch = pytest.importorskip("torch", reason="needs torch")


@pytest.mark.parametrize("is_in_use", [True, False])
def test_gpus_are_named_only_once_the_program_has_used_one(monkeypatch, is_in_use):
    asked = []

    def properties(number):
        asked.append(number)
        sizes = {"total_memory": 85 * 10**9, "multi_processor_count": 132}
        return SimpleNamespace(name="NVIDIA H100 80GB HBM3", major=9, minor=0, **sizes)

    with tickline.profile() as profile:
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: is_in_use)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
    listed = profile.trace.metadata.get("deviceProperties", [])
    assert ([known_peak(x).name for x in listed], asked) == (
        (["H100-SXM"], [0]) if is_in_use else ([], [])
    )
