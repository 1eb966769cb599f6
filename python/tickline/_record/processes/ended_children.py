"""Keeps a flight recorder's folder bounded as child processes come and go.

Each new child removes the oldest files of children that have ended, and counts their events as
overwritten.
"""

import json
import os
from contextlib import suppress

from tickline._record.capture_files import capture_files, disk_bytes, with_samples
from tickline._record.facts import publish_note
from tickline._record.settings import Settings
from tickline._recorder import Capture, CaptureError, Recording, active, is_of_ended_child
from tickline._text.units import format_bytes

# Children that have ended share this many budgets between them or, if all the processes have one
# budget, this part of it.
_BUDGETS, _PART_OF_SHARED = 4, 3 / 4
# When the folder has many files, only a random share of new children scan it, so that a child looks
# at about this many files on average.
_FILES_PER_CHILD = 32


def make_room(parents_settings: str) -> None:
    settings, recording = Settings.from_parent(parents_settings), active()
    if settings.on_full != "overwrite" or recording is None:
        return
    budget = settings.budget
    room = budget * (_PART_OF_SHARED if settings.is_budget_shared else _BUDGETS)
    paths = capture_files(os.path.dirname(os.fsdecode(recording.path)), recording.run)
    if int.from_bytes(os.urandom(4)) % (len(paths) // _FILES_PER_CHILD + 1):
        return
    files = []
    for path in paths:
        with suppress(OSError):
            files.append((os.stat(path).st_mtime_ns, disk_bytes(path), path))
    if sum(size for _, size, _ in files) <= room:
        return
    kept = 0
    for _, size, path in sorted(files, reverse=True):
        with suppress(OSError, CaptureError):  # another child has been quicker
            if is_of_ended_child(os.fsencode(path)):
                # The latest to end always stays, since it may be the one that crashed.
                if kept and kept + size > room:
                    _remove(path, recording, budget)
                kept += size


def _remove(path: str, recording: Recording, budget: int) -> None:
    capture = Capture(os.fsencode(path))
    spans, marks = capture.count_events()
    counts = {
        "overwritten_children": 1,
        "overwritten_spans": spans + capture.overwritten_spans + capture.dropped_spans,
        "overwritten_marks": marks + capture.overwritten_marks + capture.dropped_marks,
    }
    for fact in capture.facts():
        for code, count, _ in json.loads(fact).get("notes", ()):
            if code in counts:
                counts[code] += count
    for file in with_samples(path):
        os.unlink(file)  # if two children get this far, the second fails here
    if tally := recording.children():
        tally.count_removed()
        tally.count_bytes(-capture.bytes - (capture.samples.bytes if capture.samples else 0))
    for code, count in counts.items():
        publish_note(code, count, limit=format_bytes(budget))
