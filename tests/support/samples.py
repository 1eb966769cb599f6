"""Sampling in tests, and reading what was sampled."""

from collections import Counter
from pathlib import Path

import numpy as np

import tickline
from support.preloading import preloading
from support.recording import python, write_script
from support.traces import HOST
from tickline._model.samples import ROW_COLUMNS, STATE_NAMES, Frame, Samples
from tickline._model.trace import timeline_of
from tickline._model.tracks import Track


def run_sampled(folder, source, *options, env=None):
    """Runs a script under `tickline run`. Gives its trace, and the number of each line by the
    comment that ends it.
    """
    script = write_script(folder, source)
    python("-m", "tickline", "run", "--capture-dir", folder / "capture", *options, script, env=env)
    numbered = enumerate(script.read_text().splitlines(), 1)
    marked = {text.rpartition("  # ")[2]: number for number, text in numbered if "  # " in text}
    return tickline.load(folder / "capture"), marked


def rows_at(trace, line, file="program.py"):
    return [x for x in tickline.summarize(trace, by="line") if (x.file, x.line) == (file, line)]


def states_of(rows):
    """Each state's share of the time of these rows."""
    times = sum((Counter(row.states) for row in rows), Counter())
    return Counter({state: time / times.total() for state, time in times.items()})


def samples_of(trace):
    return timeline_of(trace).samples


def sampled_tracks(trace):
    return [timeline_of(trace).tracks[index] for index in set(samples_of(trace).track.tolist())]


def memory_reads(mode, folder):
    """The environment in which memory_reads.c decides what the sampler's reads do."""
    return preloading(Path(__file__).with_name("memory_reads.c"), folder) | {"MEMORY_READS": mode}


def with_samples(builder, seen, others=None, **fields):
    """A TraceBuilder's trace, with samples of its first thread, and of `others` by their track.

    Each is a start, a duration, a stack, a state and perhaps a count. A frame is "function:line",
    or "library/function:line".
    """
    builder.tracks.setdefault(Track(HOST, 1, "thread 1"), 0)
    parents, frames, rows = [], [], []
    tracked = [(0, row) for row in seen]
    for track, own in (others or {}).items():
        tracked += [(builder.tracks.setdefault(track, len(builder.tracks)), row) for row in own]
    for track, (start, duration, stack, state, *count) in tracked:
        for depth, text in enumerate(stack):
            function, _, line = text.removeprefix("library/").rpartition(":")
            is_users = not text.startswith("library/")
            parents.append(len(frames) - 1 if depth else -1)
            frames.append(
                Frame(
                    function, "app.py" if is_users else "library.py", int(line), "", is_users, False
                )
            )
        rows.append(
            (
                start,
                duration,
                track,
                *(count or [1]),
                STATE_NAMES.index(state),
                len(frames) - 1,
                -1,
                False,
                0,
            )
        )
    columns = [
        np.array(column, kind)
        for column, kind in zip(zip(*rows, strict=True), ROW_COLUMNS.values(), strict=True)
    ]
    stacks = np.array(parents, np.int32), np.arange(len(frames), dtype=np.int32)
    return builder.build(samples=Samples(*columns, *stacks, frames, []), **fields)
