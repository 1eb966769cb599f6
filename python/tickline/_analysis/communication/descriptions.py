"""What a collective was, from whichever arguments its version of torch recorded."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from tickline._analysis.communication.kinds import kind_of
from tickline._analysis.tensors import Inputs, UnknownError, data_type, require, whole_numbers
from tickline._model.metadata import integer_in

Arguments = Mapping[str, Any]

NO_ID = -1
_GATHER, _SCATTER = "c10d::_allgather_base_", "c10d::_reduce_scatter_base_"
SIZED_BY_GROUP = (_GATHER, _SCATTER)
ALL_TO_ALL = "c10d::alltoall_base_"
# What torch's NCCL backend from 2.15, and torchcomms, call an all-to-all that was given no splits.
_ALWAYS_EVEN = ("allToAllSingleImpl", "all_to_all_single")


class Description(NamedTuple):
    kind: str
    on_device: bool
    size: int | None = None  # of the whole buffer, in bytes
    is_one_part: bool = False  # `size` is still to be multiplied by the size of the group
    members: int | None = None
    group: str | None = None  # the same on all its ranks, and None where the record does not say
    is_even: bool = False  # of an all-to-all: it is known to send as much to every rank


def is_stated(arguments: Arguments) -> bool:
    return isinstance(arguments.get("Collective name"), str)


def from_stated(arguments: Arguments) -> Description:
    """From the arguments of record_param_comms, which Kineto repeats on the kernel."""
    name, members = arguments["Collective name"], _positive(arguments.get("Group size"))
    kind, size = kind_of(name), None
    if elements := _buffer_elements(kind, arguments):
        with suppress(UnknownError):
            size = elements * data_type(arguments.get("dtype")).size
    group = [arguments.get(f"Process Group {part}") for part in ("Name", "Ranks")]
    splits = (arguments.get(f"{side} split size") for side in ("In", "Out"))
    return Description(
        kind,
        on_device=True,
        size=size,
        members=members,
        group=str(group) if group[0] is not None or group[1] not in (None, "[]") else None,
        is_even=name in _ALWAYS_EVEN or all(_is_even(split, members) for split in splits),
    )


def _buffer_elements(kind: str, arguments: Arguments) -> int | None:
    given, made = (_positive(arguments.get(f"{side} msg nelems")) for side in ("In", "Out"))
    if kind == "all_gather":
        # From torch 2.15, the default NCCL backend swaps the two when it gathers into a list.
        return made and max(given or 0, made)
    return made if kind == "recv" else given


def id_of(arguments: Arguments) -> int:
    """The number that every rank gives this collective, within its group."""
    stated = (arguments.get(key) for key in ("Comms Id", "Seq"))
    return next((x % 2**63 for x in stated if type(x) is int and x != NO_ID), NO_ID)


def from_inputs(name: str, arguments: Arguments, on_device: bool) -> Description:
    """From a span such as gloo:all_reduce, which has only the tensors that it was given."""
    kind, inputs, size = kind_of(name), Inputs(arguments), None
    with suppress(UnknownError):
        tensors = [inputs.tensor(at) for at in range(len(inputs))]
        size = sum(tensor.elements * tensor.type.size for tensor in tensors) if tensors else None
    if kind == "barrier":
        size = 0
    return Description(kind, on_device, size, is_one_part=kind == "all_gather")


def from_operator(name: str, arguments: Arguments) -> Description:
    """Only the operators of symmetric memory take the buffer that they reduce as a first input."""
    description = from_inputs(name, {}, on_device=True)
    if name.startswith("symm_mem::") and description.kind == "all_reduce":
        with suppress(UnknownError):
            buffer = Inputs(arguments).tensor(0)
            return description._replace(size=buffer.elements * buffer.type.size)
    return description


def members_by_shapes(name: str, arguments: Arguments) -> int | None:
    """The size of the group, if this operator's whole buffer has a part for each of its ranks."""
    if name in SIZED_BY_GROUP:
        with suppress(UnknownError):
            output, given = (Inputs(arguments).tensor(at).elements for at in (0, 1))
            whole, part = (output, given) if name == _GATHER else (given, output)
            require(part and whole and whole % part == 0)
            return whole // part
    return None


def splits_evenly(name: str, arguments: Arguments) -> bool:
    with suppress(UnknownError):
        splits = (whole_numbers(Inputs(arguments).value(at)) for at in (3, 4))
        return name == ALL_TO_ALL and all(len(set(sizes)) <= 1 for sizes in splits)
    return False


def _is_even(split: object, members: int | None) -> bool:
    """An empty list stands for equal parts. A long one is cut short with "...", and so is uneven.

    From torch 2.15, the default NCCL backend lists the size of each tensor instead of each part.
    One size for several ranks therefore says nothing of how it was divided.
    """
    sizes = [size.strip() for size in str(split).strip("[]").split(",")]
    lists_parts = sizes == [""] or len(sizes) > 1 or members == 1
    return split is not None and lists_parts and len(set(sizes)) == 1


def _positive(value: object) -> int | None:
    number = integer_in(value)
    return number if number is not None and number > 0 else None
