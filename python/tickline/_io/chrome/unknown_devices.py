"""Spots tracks that look like a device's, in a trace whose dialect is not known.

A false alarm costs a note and a miss costs a wrong answer, so the patterns are generous.
"""

import re
from collections import Counter
from collections.abc import Container, Sequence

import numpy as np

from tickline._model.columns import Int32s, Mask
from tickline._model.kinds import Kind
from tickline._model.labels import Label, Labels
from tickline._model.notes import Note, make_note
from tickline._model.trace import Timeline
from tickline._model.tracks import Process, Track
from tickline._text.phrases import some_of

_MOST_TRACKS = 32  # that the note names
_MOST_NAMES = 5_000  # that are searched; a trace with more is sampled evenly
_ASYNC_BEGINS = ("b", "S")
_DEVICES = "gpu|npu|tpu|xpu|hpu|ipu|mlu|gcu|dcu|vpu|aiu|mtia|fpga|dsp"


def _words(choices: str) -> str:
    """A pattern for whole words, which may touch digits and underscores, as in GPU0."""
    return f"(?i)(?<![a-z])(?:{choices})(?![a-z])"


# These are a device's even beside a word for the host, as in "host-1 /device:TPU:0".
_SURELY_DEVICE_TRACK = _words(
    rf"(?:{_DEVICES})[ :#_-]*\d+|host ?(?:to|->) ?device|device ?(?:to|->) ?host"
)
# Chrome's "GPU Process" and the threads that call a device's API run on the host.
_HOST_TRACK = _words(r"cpu|host|api|gpu (?:process|service)|cuda-EvtHandlr")
_DEVICE_TRACK = _words(
    rf"(?:{_DEVICES})s?|cuda|rocm|hip|hsa|sycl|opencl|vulkan|metal|musa|accel(?:erator)?"
    r"|nvidia|geforce|radeon|adreno|mali|hexagon|ascend|gaudi|trainium|inferentia|tensix"
    r"|tpc|mme|neuron ?(?:core|device)?|(?:tensor|sparse|ai|vector|cube)[ _]?core|xla ops"
    r"|devices?|stream[ :#_-]*(?:\d+|all)|s?dma|mem(?:cpy|set)|[hd](?:2|to)[hd]"
    r"|(?:compute|copy|graphics|command|hardware|hw)[ _-](?:queue|engine|stream|unit)s?"
    r"|kernels|kernel[ _-](?:exec|execution|dispatch|queue)"
)
# Chrome gives the category "gpu" to work on the host, so that word alone says nothing.
_DEVICE_CATEGORY = (
    rf"(?i)^(?:(?:{_DEVICES}|cuda|hip|device)[ _.-]?"
    r"(?:op|kernel|memcpy|memset|task|exec|activity|event)s?"
    r"|(?:concurrent_)?kernels?|kernel[ _]?(?:dispatch|execution)|memcpy|memset|memory_copy"
    r"|cuda|[nthimx]pu|mlu)$|gpu\.device"
)
_DEVICE_EVENT = (
    r"^(?i:memcpy) ?\(?[HD](?:2|to)[HD]|^\[CUDA mem|\.kd$|^void .*_kernel<|^nccl(?:Dev)?Kernel"
    r"|^(?:volta|turing|ampere|sm\d+)_\w*(?:gemm|xmma|cudnn)|^Cijk_| (?:Cmpt Exec|Dma[IO])$"
)


def is_unexplained(label: Label) -> bool:
    """Whether this is work whose category says nothing of where it ran."""
    if label.kind == Kind.SPAN:
        return label.given_category is not None
    return label.kind == Kind.FOREIGN and label.phase in _ASYNC_BEGINS


def unrecognised_notes(timeline: Timeline, on_host: Container[int]) -> list[Note]:
    """`on_host` has the tracks that a dialect says are the host's, whatever their names."""
    is_suspect, tables = timeline.labels.of_styles(is_unexplained), (timeline.spans, timeline.marks)
    track = np.concatenate([events.track[is_suspect[events.label]] for events in tables])
    label = np.concatenate([events.label[is_suspect[events.label]] for events in tables])
    is_task = _look_like_tasks(timeline.labels, label)
    tasks = np.bincount(track[is_task[label]], minlength=len(timeline.tracks))
    found = [
        timeline.tracks[index]
        for index in np.flatnonzero(np.bincount(track)).tolist()
        if index not in on_host and _looks_like_a_device(timeline.tracks[index], tasks[index] > 0)
    ]
    if not found:
        return []
    names = some_of(list(map(_name_of, _each_process_first(found))), _MOST_TRACKS)
    return [make_note("device_work_unrecognised", len(found), tracks=names)]


def _look_like_tasks(labels: Labels, wanted: Int32s) -> Mask:
    found = labels.of_styles(lambda label: re.search(_DEVICE_CATEGORY, label.category))
    used = np.flatnonzero(np.bincount(wanted))
    search = re.compile(_DEVICE_EVENT).search
    for index in used[:: 1 + len(used) // _MOST_NAMES].tolist():
        found[index] |= bool(search(labels.names[index]))
    return found


def _looks_like_a_device(track: Track, has_tasks: bool) -> bool:
    """The thread's name is asked first, since some producers put every track in one process."""
    for name in (track.name or str(track.tid), track.process.name or str(track.process.pid)):
        if re.search(_SURELY_DEVICE_TRACK, name):
            return True
        if re.search(_HOST_TRACK, name):
            return False
        if re.search(_DEVICE_TRACK, name):
            return True
    return has_tasks


def _each_process_first(tracks: Sequence[Track]) -> list[Track]:
    """An order in which a list that is cut short still names every device."""
    seen: Counter[Process] = Counter()

    def turn(track: Track) -> int:
        seen[track.process] += 1
        return seen[track.process]

    return sorted(tracks, key=turn)


def _name_of(track: Track) -> str:
    process, tid = track.process, track.tid
    owner = process.name or (process.pid if isinstance(process.pid, str) else f"pid {process.pid}")
    thread = track.name or (tid if tid is None or isinstance(tid, str) else f"tid {tid}")
    return " / ".join(filter(None, (owner, thread)))
