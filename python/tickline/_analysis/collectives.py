"""Tells communication from compute. A trace offers nothing but the names to go by."""

import re

from tickline._analysis.names import ANNOTATION_KINDS, labels_matching
from tickline._model.columns import Mask
from tickline._model.kinds import Kind
from tickline._model.trace import Timeline

# NCCL and RCCL, MSCCL, DeepEP, and the all-reduce kernels of vLLM and of torch's symmetric memory.
_KERNELS = re.compile(
    r"^(void )?(nccl|rccl|msccl)|ncclDevKernel|ncclKernel|deep_ep::|cross_device_reduce"
    r"|(one_shot|two_shot|multimem)_all_(reduce|gather)"
)
_HOST_CALLS = re.compile(r"^(gloo|mpi|ucc):")
_LAUNCHES = re.compile(r"^(nccl|xccl):")


def communication_kernels(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _KERNELS, Kind.KERNEL)


def collectives(timeline: Timeline) -> Mask:
    """The labels of communication kernels, and of the collectives that run on the host."""
    return communication_kernels(timeline) | host_collectives(timeline)


def host_collectives(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _HOST_CALLS, *ANNOTATION_KINDS)


def collective_launches(timeline: Timeline) -> Mask:
    """The host's spans that start a collective on a device."""
    return labels_matching(timeline, _LAUNCHES, *ANNOTATION_KINDS)
