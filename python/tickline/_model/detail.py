"""When torch's operators were recorded, if an overhead budget had them off for part of a run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tickline._model.columns import Mask
from tickline._model.kinds import DETAIL_CATEGORY, Kind
from tickline._model.labels import Labels

if TYPE_CHECKING:
    from tickline._model.trace import Timeline

_STRETCH = frozenset({"operators recorded"})  # as in csrc/core/operator_budget.cpp


def with_stretches_marked(labels: Labels) -> Labels:
    """A capture's labels have only a kind, and an overlay's default category is CUDA's."""
    is_stretch = labels.named(_STRETCH, Kind.OVERLAY)
    return labels.restyled(is_stretch, (Kind.OVERLAY, DETAIL_CATEGORY, None, None))


def stretch_labels(timeline: Timeline) -> Mask:
    """The overlays during which all the operators of their process were recorded."""
    return timeline.labels.of_styles(lambda label: label.given_category == DETAIL_CATEGORY)


def pids_lacking_operators(metadata: Mapping[str, Any]) -> list[int]:
    pids = metadata.get("partial_operators")
    return [pid for pid in pids if type(pid) is int] if isinstance(pids, list) else []
