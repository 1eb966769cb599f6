"""How many slow requests and steps `keep_slow` saved, and how many it passed over."""

import json
from collections import Counter
from contextlib import suppress

from tickline._io.capture.folder import Profile
from tickline._model.metadata import integer_in, object_in
from tickline._model.notes import Note, make_note
from tickline._record.capture_files import tally_file
from tickline._text.units import format_rounded


def kept_notes(profile: Profile) -> list[Note]:
    if not profile.captures[0].is_excerpt:
        return []
    counts: Counter[str] = Counter()
    for path in set(map(tally_file, profile.paths)):
        with suppress(OSError, ValueError, RecursionError), open(path, "rb") as file:
            counts.update(
                {key: integer_in(x) or 0 for key, x in object_in(json.load(file)).items()}
            )
    time = format_rounded(integer_in(profile.facts.metadata.get("keep_slow_ns")) or 0)
    passed_over = make_note("slow_passed_over", max(counts["passed_over"], 0), time=time)
    if (
        len(profile.captures) > len({capture.run for capture in profile.captures})
        or counts["saved"]
    ):
        return [make_note("kept_slow", max(counts["saved"], 1), time=time), passed_over]
    return [passed_over if passed_over.count else make_note("nothing_slow", time=time)]
