"""What the queue analysis had to leave out or distrust."""

import re
from collections.abc import Sequence

import numpy as np

from tickline._analysis.names import labels_matching
from tickline._analysis.tasks import Queue
from tickline._model.kinds import LAUNCH_KINDS
from tickline._model.launches import device_links
from tickline._model.notes import Note, make_note
from tickline._model.trace import Timeline
from tickline._text.units import format_time

# Every runtime call has a correlation id, so only its name says that a task was to be expected.
_STARTS_WORK = re.compile(r"Launch(?!HostFunc)|[Mm]emcpy|[Mm]emset")


def queue_notes(timeline: Timeline, queues: Sequence[Queue]) -> list[Note]:
    without_launch = sum(int((~queue.tasks.matched).sum()) for queue in queues)
    without_task = sum(queue.never_ran for queue in queues) + _unanswered_device_launches(timeline)
    return [
        make_note("tasks_without_launch", without_launch),
        make_note("launches_without_task", without_task),
        make_note("unstamped_tasks", sum(queue.unstamped for queue in queues)),
        *_skew_notes(queues),
    ]


def _unanswered_device_launches(timeline: Timeline) -> int:
    labels = timeline.spans.label[device_links(timeline).unanswered]
    return int(labels_matching(timeline, _STARTS_WORK, *LAUNCH_KINDS)[labels].sum())


def _skew_notes(queues: Sequence[Queue]) -> list[Note]:
    tasks = [queue.tasks.where(queue.tasks.matched) for queue in queues]
    launch = np.concatenate([np.empty(0, np.int64), *(part.launch for part in tasks)])
    start = np.concatenate([np.empty(0, np.int64), *(part.start for part in tasks)])
    early = (launch - start)[np.argsort(launch, kind="stable")]
    early = early[early > 0]
    if not len(early):
        return []
    first, second = (int(half.max(initial=0)) for half in np.array_split(early, 2))
    size = f"by up to {format_time(int(early.max()))}"
    if second > 1.25 * first:
        size = f"by a skew that grows from {format_time(int(early[0]))} to {format_time(second)}"
    return [make_note("clock_skew", len(early), skew=size)]
