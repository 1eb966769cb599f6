"""What becomes of torch.profiler's options: their defaults, and those that only warn."""

from __future__ import annotations

import os
import sys
from typing import Any

from tickline._model.enums import make_equality_mutual
from tickline._model.paths import StrPath
from tickline._record.facts import warn
from tickline._record.import_hooks import imported, when_imported
from tickline._record.settings import Settings
from tickline._record.sources.torch.versions import averages_python_functions, experimental_options

when_imported("torch", make_equality_mutual)

# These options need no warning, because tickline always behaves that way or implements them.
_HONOURED = {"verbose", "profile_all_threads", "enable_cuda_sync_events", "capture_overload_names"}


def wants_overload_names(config: Any) -> bool:
    """Also warns of whatever else in an experimental config cannot be honoured."""
    if config is None:
        return False
    try:
        asked = experimental_options(config)
    except Exception:
        warn("tickline does not know this experimental_config, and ignores it")
        return False
    if ignored := asked - _HONOURED:
        warn(f"tickline cannot honour experimental_config's {', '.join(sorted(ignored))}")
    return "capture_overload_names" in asked


def shows_python_functions(settings: Settings) -> bool:
    """The default of `key_averages`. torch decides only for those that `with_stack` records."""
    torch = imported("torch")
    if settings.calls != "none" or not settings.with_stack or not hasattr(torch, "autograd"):
        return True
    return averages_python_functions(torch)


def warn_without_torch(**options: object) -> None:
    asked = [name for name, value in options.items() if value]
    if asked and sys.modules.get("torch") is None:
        from importlib.util import find_spec

        if find_spec("torch") is None:
            warn(f"torch is not installed, so {' and '.join(asked)} can have no effect")


def warn_of_activity_config(config: Any) -> None:
    """`config` is a list of types, or a ProfilerActivityConfig of ours or of torch's."""
    if getattr(config, "activity_types", config) is not None:
        warn("tickline cannot filter an activity by type, and records all of it")
    for extension in getattr(config, "profiler_configs", ()):
        asked = {name for name, value in vars(extension).items() if value}
        if ignored := asked - _HONOURED:
            warn(
                f"tickline cannot honour {type(extension).__name__}'s {', '.join(sorted(ignored))}"
            )


def warn_of_export_options(path: StrPath, annotations: object, graph_lanes: str) -> None:
    if annotations or graph_lanes != "none":
        warn("tickline cannot annotate CUDA graphs or give them lanes; each task keeps its stream")
    if os.fspath(path).endswith(".zst"):
        warn("tickline does not compress with zstd, so this file is plain JSON; .gz is compressed")
