"""Finds collectives, on a device or on the host. A trace offers only their names to go by."""

import re

from tickline._analysis.devices.kernels import communication_kernels
from tickline._analysis.names import ANNOTATION_KINDS, labels_matching
from tickline._model.columns import Mask
from tickline._model.trace import Timeline

_HOST_CALLS = re.compile(r"^(gloo|mpi|ucc):")
_LAUNCHES = re.compile(r"^(nccl|xccl):")


def collectives(timeline: Timeline) -> Mask:
    """The labels of communication kernels, and of the collectives that run on the host."""
    return communication_kernels(timeline) | host_collectives(timeline)


def host_collectives(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _HOST_CALLS, *ANNOTATION_KINDS)


def collective_launches(timeline: Timeline) -> Mask:
    """The host's spans that start a collective on a device."""
    return labels_matching(timeline, _LAUNCHES, *ANNOTATION_KINDS)
