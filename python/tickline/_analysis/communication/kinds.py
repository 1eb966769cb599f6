"""The kinds of collective, by torch.distributed's names, and what each one's bandwidth means."""

import re

UNKNOWN = "unknown"

# No rank can finish one of these before every rank has begun it.
NEEDS_EVERY_RANK = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "barrier")
CALLED_BY_EVERY_RANK = (*NEEDS_EVERY_RANK, "broadcast", "reduce", "gather", "scatter")

# Each is looked for in a name without its underscores, so the longer ones come first.
_KINDS = (*CALLED_BY_EVERY_RANK, "send_recv", "send", "recv")
_KERNEL_KINDS = re.compile(
    r"all_?(reduce|gather)|reduce_?scatter|broadcast|(?<=Kernel_)Reduce(?=_)", re.IGNORECASE
)


def kind_of(name: str) -> str:
    """From a name such as "nccl:_all_gather_base". One that is of no known kind is kept."""
    own = name.rpartition(":")[2]
    bare = own.lower().replace("_", "")
    return next((kind for kind in _KINDS if kind.replace("_", "") in bare), own or UNKNOWN)


def kind_of_kernel(name: str) -> str:
    """Some versions of NCCL run every kind in a kernel named SendRecv, which says nothing."""
    if "cross_device_reduce" in name:
        return "all_reduce"
    found = _KERNEL_KINDS.search(name)
    return kind_of(found[0]) if found else UNKNOWN


def bus_factor(kind: str, members: int | None, is_even: bool) -> float | None:
    """The bytes that cross each rank's link, for each byte of the buffer."""
    if kind in ("broadcast", "reduce", "send", "recv"):
        return 1
    if members is None:
        return None
    if kind == "all_reduce":
        return 2 * (members - 1) / members
    if kind in ("all_gather", "reduce_scatter") or (kind == "all_to_all" and is_even):
        return (members - 1) / members
    return None
