"""What the queue analysis had to leave out or distrust."""

import re
from collections.abc import Sequence

import numpy as np

from tickline._analysis.names import labels_matching
from tickline._analysis.tasks import Queue
from tickline._model.kinds import LAUNCH_KINDS
from tickline._model.launches import device_links
from tickline._model.notes import Note
from tickline._model.trace import Timeline
from tickline._text.units import format_time

# Every runtime call has a correlation id, so only its name says that a task was to be expected.
_STARTS_WORK = re.compile(r"Launch(?!HostFunc)|[Mm]emcpy|[Mm]emset")


def queue_notes(timeline: Timeline, queues: Sequence[Queue]) -> list[Note]:
    return [
        Note(
            "tasks_without_launch",
            sum(int((~queue.tasks.matched).sum()) for queue in queues),
            "tasks whose launch is not in the trace count as busy time but not as depth",
        ),
        Note(
            "launches_without_task",
            sum(queue.never_ran for queue in queues) + _unanswered_device_launches(timeline),
            "launches whose task is not in the trace are left out of depth",
        ),
        Note(
            "unstamped_tasks",
            sum(queue.unstamped for queue in queues),
            "tasks stamped 0, which means that their time was lost, are left out of every time",
        ),
        _skew_note(queues),
    ]


def _unanswered_device_launches(timeline: Timeline) -> int:
    labels = timeline.spans.label[device_links(timeline).unanswered]
    return int(labels_matching(timeline, _STARTS_WORK, *LAUNCH_KINDS)[labels].sum())


def _skew_note(queues: Sequence[Queue]) -> Note:
    tasks = [queue.tasks.where(queue.tasks.matched) for queue in queues]
    launch = np.concatenate([np.empty(0, np.int64), *(part.launch for part in tasks)])
    start = np.concatenate([np.empty(0, np.int64), *(part.start for part in tasks)])
    early = (launch - start)[np.argsort(launch, kind="stable")]
    early = early[early > 0]
    if not len(early):
        return Note("clock_skew", 0, "")
    first, second = (int(half.max(initial=0)) for half in np.array_split(early, 2))
    size = f"by up to {format_time(int(early.max()))}"
    if second > 1.25 * first:
        size = f"by a skew that grows from {format_time(int(early[0]))} to {format_time(second)}"
    message = f"tasks stamped before their launch ({size}: the clocks disagree) count as no wait"
    return Note("clock_skew", len(early), message)
