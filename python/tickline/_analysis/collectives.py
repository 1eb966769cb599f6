"""Telling communication from compute, which only names can do."""

import re

from tickline._analysis.names import labels_matching
from tickline._model.columns import Mask
from tickline._model.kinds import Kind
from tickline._model.trace import Timeline

# NCCL and RCCL, MSCCL, DeepEP, and the all-reduce kernels of vLLM and of torch's symmetric memory.
_KERNELS = re.compile(
    r"^(void )?(nccl|rccl|msccl)|ncclDevKernel|ncclKernel|deep_ep::|cross_device_reduce"
    r"|(one_shot|two_shot|multimem)_all_(reduce|gather)"
)
_HOST_CALLS = re.compile(r"^(gloo|mpi|ucc):")


def communication_kernels(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _KERNELS, Kind.KERNEL)


def collectives(timeline: Timeline) -> Mask:
    """Those kernels, and the collectives that run on the host."""
    on_host = labels_matching(timeline, _HOST_CALLS, Kind.SCOPE, Kind.OPERATOR, Kind.SPAN)
    return communication_kernels(timeline) | on_host
