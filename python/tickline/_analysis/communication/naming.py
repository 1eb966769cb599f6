"""torch calls its record of every collective record_param_comms. This gives each its real name."""

import re
from dataclasses import replace

import numpy as np

from tickline._analysis.collectives import collective_launches
from tickline._analysis.combinations import combinations
from tickline._analysis.names import ANNOTATION_KINDS, labels_matching
from tickline._analysis.tree import Tree
from tickline._model.columns import Mask
from tickline._model.trace import Timeline, rows_labelled

_RECORD = re.compile(r"^record_param_comms$")
_OPERATORS = re.compile(r"^c10d::|^symm_mem::\w*all_(reduce|gather)")
# torch also makes a record when a thread waits for a collective, and nothing around it says which.
_UNNAMED = "(bookkeeping of a collective)"


def record_labels(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _RECORD, *ANNOTATION_KINDS)


def operator_labels_of_c10d(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _OPERATORS, *ANNOTATION_KINDS)


def with_collectives_named(timeline: Timeline, tree: Tree) -> Timeline:
    """Each record takes the name of the span inside it, such as nccl:all_reduce, or else that of
    the operator around it. No arguments are needed, and `tree` holds for the result too.
    """
    spans, is_record = timeline.spans, record_labels(timeline)
    records = rows_labelled(spans, is_record)
    if not len(records):
        return timeline
    namesake = tree.nearest(records, operator_labels_of_c10d(timeline))
    launches = rows_labelled(spans, collective_launches(timeline))
    holder = tree.nearest(launches, is_record)
    namesake[np.searchsorted(records, holder[holder >= 0])] = launches[holder >= 0]

    labels = timeline.labels
    named_as = np.where(namesake >= 0, spans.label[namesake], -1)
    number, pairs = combinations(spans.label[records], named_as)
    added = [labels[own]._replace(name=labels[x].name if x >= 0 else _UNNAMED) for own, x in pairs]
    label = spans.label.copy()
    label[records] = len(labels) + number
    return timeline.replace(labels=[*labels, *added], spans=replace(spans, label=label))
