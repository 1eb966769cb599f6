"""The activities that can be recorded here, and those that a profile asks for."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from tickline._model.enums import ProfilerActivity
from tickline._model.errors import ArgumentError
from tickline._record.facts import warn
from tickline._record.import_hooks import imported
from tickline._record.sources.cuda.library import find_cupti, has_driver
from tickline.profiler._torch_options import warn_of_activity_config


def supported_activities() -> set[ProfilerActivity]:
    """The CPU, and each kind of device that can be recorded here."""
    through_cupti = [ProfilerActivity.CUDA] if has_driver() and find_cupti() else []
    return {ProfilerActivity.CPU, *through_cupti, *_torch_activities()}


def kineto_available() -> bool:
    """Programs ask this before they profile. tickline needs no Kineto, so it is always True."""
    return True


def _torch_activities() -> set[ProfilerActivity]:
    """The devices that only torch's own profiler can record. ROCm's go by the name of CUDA."""
    try:
        torch = imported("torch")
        ask = torch.profiler.supported_activities
        if ask is supported_activities:  # patch_torch() has replaced torch's function with ours
            ask = torch.autograd._supported_activities
        theirs = list(ask())
        activities = {ours for ours in ProfilerActivity if any(ours == each for each in theirs)}
        return activities if torch.version.hip else activities - {ProfilerActivity.CUDA}
    except Exception:
        return set()  # torch is not loaded, or is not one that we know


def activity_of(given: object) -> ProfilerActivity:
    """Our ProfilerActivity for one that may be torch's."""
    for activity in ProfilerActivity:
        if activity == given:
            return activity
    raise TypeError(f"expected a ProfilerActivity, not {given!r}")


def chosen_activities(given: Iterable[Any] | None, use_cuda: bool | None) -> set[ProfilerActivity]:
    chosen = supported_activities() if given is None else set()
    for item in given or ():
        for config in item.values() if isinstance(item, Mapping) else ():
            warn_of_activity_config(config)
        chosen.update(map(activity_of, item if isinstance(item, Mapping) else [item]))
    if use_cuda is not None:
        message = "use_cuda is deprecated; use activities"
        warnings.warn(message, FutureWarning, stacklevel=3)
        if use_cuda:
            chosen.add(ProfilerActivity.CUDA)
        else:
            chosen.discard(ProfilerActivity.CUDA)
    if not chosen:
        raise ArgumentError("activities is empty; leave it out to record all that there are")
    return chosen


def devices_left_to_torch(chosen: set[ProfilerActivity]) -> list[str]:
    """The devices that torch's profiler has to record.

    Warns about those that nothing can record.
    """
    devices = chosen - {ProfilerActivity.CPU}
    available = _torch_activities() if devices else set()
    for missing in sorted(devices - available - {ProfilerActivity.CUDA}, key=int):
        warn(f"{missing.name} is not recorded: torch is not loaded, or has no such device")
    return sorted(activity.name for activity in devices & available)


def cupti_use(asked: bool | None, torch_devices: list[str]) -> Literal["no", "if used", "yes"]:
    """`asked` is whether the user wants CUDA, or None if they did not say."""
    if torch_devices:
        if asked and "CUDA" not in torch_devices:
            warn(f"CUDA is not recorded: it cannot be, together with {' or '.join(torch_devices)}")
        return "no"
    if asked is None:
        return "if used" if has_driver() else "no"
    return "yes" if asked else "no"
