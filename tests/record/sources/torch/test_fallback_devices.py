"""What the fallback makes of torch's events for devices that the tests do not have."""

import json
from types import SimpleNamespace

import pytest

from tickline._model.kinds import Kind
from tickline._record.sources.torch.fallback import TorchProfiler


def event(name, device, category, details):
    fields = {
        "name": name,
        "activity_type": category,
        "device_type": SimpleNamespace(name=device),
        "metadata_json": json.dumps(details)[1:-1],
        **{"scope": 0, "start_ns": 10, "duration_ns": 5, "device_index": 0},
        **{"device_resource_id": 3, "correlation_id": 101, "linked_correlation_id": 1},
    }
    return SimpleNamespace(**{key: lambda value=value: value for key, value in fields.items()})


@pytest.mark.parametrize("states_categories", [True, False])
def test_an_xpus_task_is_on_its_sycl_queue_and_has_its_launchs_id(states_categories):
    call, task = ("xpu_runtime", "kernel") if states_categories else ("", "")
    events = [
        event("urEnqueueKernelLaunch", "CPU", call, {}),
        event("gemm", "XPU", task, {"sycl queue": 64, "correlation": 101, "kernel_id": 9}),
    ]
    profiler = object.__new__(TorchProfiler)
    profiler._importer = SimpleNamespace(host="host", device="device")
    assert list(profiler._entries(events)) == [
        ("host", (Kind.RUNTIME, "urEnqueueKernelLaunch", "", 10, 15, 101, 3, -1)),
        ("device", (Kind.KERNEL, "gemm", '"kernel_id": 9', 10, 15, 101, 0, 64, -1)),
    ]
