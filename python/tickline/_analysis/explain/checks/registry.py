"""The table of checks. A short run loads only those that could apply to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

from tickline._analysis.explain.diagnosis import Diagnosis
from tickline._analysis.run import Measure, Run
from tickline._model.kinds import Kind

Check = Callable[[Run], Iterable[Diagnosis]]


def _always(run: Run) -> bool:
    return True


def _has_steps(run: Run) -> bool:
    return run.steps is not None


def _has_samples(run: Run) -> bool:
    return len(run.samples) > 1


def _has_operators(run: Run) -> bool:
    return bool(run.head.labels_of(Kind.OPERATOR).any())


def _computes_on_host(run: Run) -> bool:
    """With a device, an operator's time on the host is not what it costs."""
    return _has_operators(run) and not run.devices


# Each module has `CHECKS`, and `MEASURES` if they need something of every slice, which is then read
# only once. Of two diagnoses with equal costs, the one from the earlier check comes first.
_MODULES = {
    "data": _has_steps,
    "pauses": _always,
    "slow_steps": _always,
    "devices": lambda run: bool(run.devices),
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


def checks_for(run: Run) -> tuple[list[Check], list[Measure[Any]]]:
    modules = [import_module(f"{__package__}.{x}") for x, fits in _MODULES.items() if fits(run)]
    checks = [check for module in modules for check in module.CHECKS]
    return checks, [measure for module in modules for measure in getattr(module, "MEASURES", ())]
