"""The notes that reading a Chrome trace can leave."""

from collections.abc import Mapping

from tickline._model.notes import Note

_MESSAGES = {
    "truncated": "the file is cut off, so only the events before the cut were read",
    "unclosed_array": "the file has no closing bracket, so its writer may have been stopped early",
    "no_phase": "entries with no phase (ph) were skipped",
    "bad_time": "events whose time (ts) is missing, not a number or out of range were skipped",
    "bad_duration": "spans whose duration is missing, negative or out of range were skipped",
    "unmatched_end": "ends (E) with no begin were skipped",
    "unmatched_begin": "begins (B) that never end were skipped",
    "bad_counter": "counter values that are not numbers were skipped",
    "bad_args": "arguments (args) that are not an object were skipped",
    "non_finite": "bare NaN or inf, which JSON does not allow, was accepted",
    "bad_encoding": "strings that are not valid UTF-8 had their bad bytes replaced",
    "bad_escape": "strings with a raw control character or a stray backslash were read as written",
    "trailing_comma": "commas before a closing bracket were ignored",
    "size_from_launch": "copies that state no size were given the size on their launch call",
    "overflow": "the durations add up to over 292 years, so totals are not reliable",
    "other_phase": "async, sample and object events are in no total, though an export keeps them",
    "not_work": "the profiler's own spans and a device's annotations and waits are in no total",
    "empty": "the file holds no spans",
}

# An export keeps the events that these count, so reading it counts them again.
RECOUNTED = frozenset({"other_phase", "not_work", "overflow"})


def notes_for(counts: Mapping[str, int]) -> list[Note]:
    return [Note(code, counts[code], text) for code, text in _MESSAGES.items() if counts.get(code)]
