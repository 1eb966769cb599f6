"""Keeps a flight recorder's folder bounded as child processes come and go.

Each new child removes the oldest files of those that have ended, and takes over their counts.
"""

import json
import os
from contextlib import suppress

from tickline._capture.capture_files import capture_files
from tickline._capture.facts import publish_note
from tickline._capture.settings import Settings
from tickline._recorder import Capture, CaptureError, Recording, active, is_of_ended_child

# Children that have ended share this many budgets between them.
_BUDGETS = 4
# With many files only some of the children look, so that each pays for about this many.
_FILES_PER_CHILD = 32

_REASON = "were dropped to keep the newest within max_bytes"
_MESSAGES = {
    "overwritten_children": f"the files of child processes that had ended {_REASON}",
    "overwritten_spans": f"spans of child processes that had ended {_REASON}",
    "overwritten_marks": f"marks and counters of child processes that had ended {_REASON}",
}


def make_room(parents_settings: str) -> None:
    settings, recording = Settings.from_parent(parents_settings), active()
    if settings.on_full != "overwrite" or recording is None:
        return
    budget = settings.budget
    paths = capture_files(os.path.dirname(os.fsdecode(recording.path)), recording.run)
    if int.from_bytes(os.urandom(4)) % (len(paths) // _FILES_PER_CHILD + 1):
        return
    files = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            files.append((status.st_mtime_ns, status.st_blocks * 512, path))
    if sum(size for _, size, _ in files) <= _BUDGETS * budget:
        return
    kept = 0
    for _, size, path in sorted(files, reverse=True):
        with suppress(OSError, CaptureError):  # another child has been quicker
            if is_of_ended_child(os.fsencode(path)):
                # The latest to end always stays, since it may be the one that crashed.
                if kept and kept + size > _BUDGETS * budget:
                    _remove(path, recording)
                kept += size


def _remove(path: str, recording: Recording) -> None:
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
    os.unlink(path)  # of two children that get here, only one goes on
    if tally := recording.children():
        tally.count_made_way()
    for code, count in counts.items():
        publish_note(code, _MESSAGES[code], count)
