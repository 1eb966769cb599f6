"""torch.profiler's enums, without torch."""

from enum import Enum
from typing import Any


class _TorchEnum(Enum):
    """Equal to, and hashed like, the member of torch's enum of the same name."""

    def __eq__(self, other: object) -> bool:
        if type(other).__name__ != type(self).__name__:
            return False
        # `name` runs Python code of the standard library's, which would show among traced calls.
        return (getattr(other, "_name_", None) or getattr(other, "name", None)) == self._name_

    def __hash__(self) -> int:
        return hash(self._value_)

    def __int__(self) -> int:
        return int(self.value)

    __index__ = __int__


class ProfilerActivity(_TorchEnum):
    CPU = 0
    XPU = 1
    CUDA = 2
    HPU = 3
    MTIA = 4
    PrivateUse1 = 5


class ProfilerAction(_TorchEnum):
    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3
    # torch's profiler enters these by itself. tickline never does, and no schedule may return them.
    DEVICE_STOPPED = 4
    PENDING_FINALIZE = 5

    def __hash__(self) -> int:
        # torch's ProfilerAction is a Python enum, which hashes its name. Its other enums come from
        # pybind11, and hash their value.
        return hash(self._name_)


class DeviceType(_TorchEnum):
    CPU = 0
    CUDA = 1
    MKLDNN = 2
    OPENGL = 3
    OPENCL = 4
    IDEEP = 5
    HIP = 6
    FPGA = 7
    MAIA = 8
    XLA = 9
    Vulkan = 10
    Metal = 11
    XPU = 12
    MPS = 13
    Meta = 14
    HPU = 15
    VE = 16
    Lazy = 17
    IPU = 18
    MTIA = 19
    PrivateUse1 = 20


def make_equality_mutual(torch: Any) -> None:
    """Make `torch_enum == our_enum` work too.

    pybind11's enums return False for any other type, and so never let our `__eq__` decide.
    """
    for theirs in (torch.autograd.ProfilerActivity, torch.autograd.DeviceType):
        for operator in ("__eq__", "__ne__"):
            setattr(theirs, operator, _deferring_to_ours(getattr(theirs, operator)))


def _deferring_to_ours(compare: Any) -> Any:
    def defer(theirs: object, other: object) -> object:
        return NotImplemented if isinstance(other, _TorchEnum) else compare(theirs, other)

    return defer
