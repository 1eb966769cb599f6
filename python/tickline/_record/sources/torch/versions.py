"""Where torch's Python interface and its installed files differ between builds.

Each difference is detected, since vendors' builds do not keep to the version numbers.
csrc/torch/torch_versions.h does the same for C++. Importing this does not import torch.
"""

from __future__ import annotations

import functools
import json
import os
import re
import warnings
from collections.abc import Callable, Container
from contextlib import suppress
from types import FunctionType
from typing import Any

from tickline._model.kinds import USER_SCOPE

_DEVICE_WAITS = ("Stream Sync", "Context Sync", "Event Sync", "Stream Wait Event")


def include_folders(torch: Any) -> list[str]:
    """A wheel has its headers inside the package; conda has them beside the real library."""
    root = os.path.dirname(torch.__file__)
    library = os.path.realpath(os.path.join(root, "lib", "libtorch_cpu.so"))
    prefixes = dict.fromkeys([root, os.path.dirname(os.path.dirname(library))])
    return [os.path.join(prefix, "include") for prefix in prefixes]


def process_groups(distributed: Any) -> dict[str, Any]:
    """Kineto's description of each group that collectives run in, where torch can give it."""
    try:
        groups = distributed.distributed_c10d._get_all_pg_configs()
        # Ranks may be NumPy's integers.
        groups = json.loads(json.dumps(groups, default=int))
        return {"pg_count": distributed.get_pg_count(), "pg_config": groups}
    except Exception:
        return {}


def experimental_options(config: Any) -> set[str]:
    """The names of the options that are set in an _ExperimentalConfig. Raises if it is not one."""
    values, positions = config.__getstate__(), _pickled_positions(config.__class__)
    return {name for name, at in positions.items() if values[at]}


@functools.cache
def _pickled_positions(kind: Any) -> dict[str, int]:
    """Each option's index in a pickled config.

    The options can only be read by pickling, which gives no names, in an order that has varied.
    """
    positions: dict[str, int] = {}
    signature = kind.__init__.__doc__.splitlines()[0]
    with warnings.catch_warnings(action="ignore"):  # some of them are deprecated
        for name, default in re.findall(r"(\w+): [^:]*? = (\[\]|False|'')", signature):
            values = kind(**{name: {"[]": ["x"], "''": "x"}.get(default, True)}).__getstate__()
            if any(values):
                positions[name] = [bool(value) for value in values].index(True)
    return positions


def overload_name_options(torch: Any) -> dict[str, Any]:
    """What makes torch's profiler record overload names; nothing where it cannot."""
    try:
        config = torch._C._profiler._ExperimentalConfig(capture_overload_names=True)
    except TypeError:
        return {}
    return {"experimental_config": config}


def event_detail(event: Any, *methods: str) -> Any:
    """Call the first of these methods that this torch's events have.

    Returns None if there is none.
    """
    for name in methods:
        if method := getattr(event, name, None):
            return method()
    return None


def event_metadata(event: Any) -> dict[str, Any]:
    """The arguments that Kineto would export for a device's task or a collective."""
    with suppress(ValueError):
        if text := event_detail(event, "metadata_json"):
            return dict(json.loads(f"{{{text}}}"))
    return {}


def event_category(event: Any, scope_names: Container[str]) -> str:
    """Kineto's category.

    Older events do not have one, so it is inferred from the device and name.
    """
    if category := event_detail(event, "activity_type"):
        return str(category)
    name = event.name()
    if event.device_type().name != "CPU":
        if name in scope_names:
            return "gpu_user_annotation"
        if name in _DEVICE_WAITS:
            return "cuda_sync"
        return {"Memcpy": "gpu_memcpy", "Memset": "gpu_memset"}.get(name[:6], "kernel")
    if event.scope() == USER_SCOPE:
        return "user_annotation"
    if event.device_index() < 0:
        return "overhead"
    if re.match(r"cu[A-Z]", name):
        return "cuda_driver"
    is_call = event.linked_correlation_id() > 0 or re.match(r"(cuda|hip|ur|ze)[A-Z]", name)
    return "cuda_runtime" if is_call else "cpu_op"


def substitute_when_compiling(torch: Any, original: object, stand_in: Callable[..., Any]) -> None:
    """Make torch.compile trace `stand_in` in place of a built-in function."""
    # Each original needs a function of its own.
    copy = FunctionType(stand_in.__code__.replace(), stand_in.__globals__, stand_in.__name__)
    if hasattr(torch.compiler, "substitute_in_graph"):
        torch.compiler.substitute_in_graph(original, skip_signature_check=True)(copy)
        return
    variables = torch._dynamo.variables
    represent_when_compiling(torch, original, lambda source: variables.UserFunctionVariable(copy))


def represent_when_compiling(torch: Any, original: object, make: Callable[[Any], Any]) -> None:
    """Make torch.compile use the variable `make(source)` for this one object, which never dies."""
    guards = torch._dynamo.guards.GuardBuilder
    is_class = isinstance(original, type) and hasattr(guards, "CLASS_MATCH")

    def wrap(builder: Any, value: object) -> Any:
        builder.install_guards(guards.CLASS_MATCH if is_class else guards.ID_MATCH)
        return make(builder.source)

    torch._dynamo.variables.builder.VariableBuilder._id_dispatch()[id(original)] = wrap


def wrap_when_compiling(torch: Any, kind: type, wrap: Callable[[Any, Any], Any]) -> None:
    """Make torch.compile call `wrap(builder, object)` for each object of this type."""
    builder = torch._dynamo.variables.builder.VariableBuilder
    if hasattr(builder, "_type_dispatch_impl"):
        for trace_numpy in (False, True):
            builder._type_dispatch_impl(trace_numpy)[kind] = wrap
    else:
        builder._type_dispatch()[kind] = wrap


def averages_python_functions(torch: Any) -> bool:
    """Whether `key_averages()` has rows for Python functions by default, as it has before 2.14."""
    import inspect

    averages = torch.autograd.profiler_util.EventList.key_averages
    option = inspect.signature(averages).parameters.get("include_python_functions")
    return option is None or bool(option.default)
