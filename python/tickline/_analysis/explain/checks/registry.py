"""The table of checks. A short run loads only those that could apply to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

from tickline._analysis.devices.first_use import is_all_start_up
from tickline._analysis.explain.diagnosis import Diagnosis
from tickline._analysis.run import Measure, Run
from tickline._model.kinds import Kind

Check = Callable[[Run], Iterable[Diagnosis]]


def _always(run: Run) -> bool:
    return True


def _trains(run: Run) -> bool:
    return run.steps is not None and not run.serves_model


def _has_samples(run: Run) -> bool:
    """Equal samples in succession share a row, so the number of rows would not tell."""
    return bool(run.samples.count.sum() > 1)


def _has_operators(run: Run) -> bool:
    return bool(run.head.labels_of(Kind.OPERATOR).any())


def _computes_on_host(run: Run) -> bool:
    """With a device, an operator's time on the host is not what it costs."""
    return _has_operators(run) and not run.devices and not run.first_use.by_cause


# Each module has `CHECKS`, and `MEASURES` if they need something of every slice, which is then read
# only once. Of two diagnoses with equal costs, the one from the earlier check comes first.
_MODULES = {
    "data": _trains,
    "pauses": _always,
    "slow_steps": lambda run: not run.serves_model,  # whose steps differ by their batches
    "devices.first_use": lambda run: bool(run.first_use.by_cause),
    "transfers": _always,
    "memory": lambda run: bool(run.head.labels_of(Kind.ALLOCATION).any()),
    "pools": lambda run: bool(run.consumers),
    "event_loops": lambda run: bool(run.head.task_tracks().any()),
    "contention": _has_samples,
    "serial_waits": _has_samples,
    "pickling": _has_samples,
    "imports": _has_samples,
    "growing_cost": _has_samples,
    "torch.recomputation": _has_operators,
    "torch.tiny_operators": _computes_on_host,
    "torch.optimizer": _computes_on_host,
    "torch.gradients": _computes_on_host,
    "torch.anomaly_detection": _has_operators,
    "torch.inputs": _computes_on_host,
}
# A model server gets these for each of its phases, in place of once for the whole run.
_DEVICE_MODULES = ("devices.idle", "devices.transfers", "devices.kernels", "devices.optimizer")
# A server has checks of its own for these, which go by its requests.
_NOT_FOR_SERVERS = ("slow_steps", "event_loops", "serial_waits", "imports", "growing_cost")


def checks_for(run: Run) -> tuple[list[Check], list[Measure[Any]]]:
    names = [] if run.phase else [name for name, fits in _MODULES.items() if fits(run)]
    if run.served:
        names = [name for name in names if name not in _NOT_FOR_SERVERS]
    if (run.phase or not run.serves_model) and run.devices and not is_all_start_up(run):
        names += _DEVICE_MODULES
    modules = [import_module(f"{__package__}.{name}") for name in names]
    checks = [check for module in modules for check in module.CHECKS]
    return checks, [measure for module in modules for measure in getattr(module, "MEASURES", ())]
