"""Draws each sampled thread's state for a viewer, on a track beside the thread's own."""

from __future__ import annotations

import numpy as np

from tickline._analysis.lines.places import Place, places_of
from tickline._io.chrome.rules import STATE_CATEGORY
from tickline._io.lanes import name_of
from tickline._io.strict_json import dumps
from tickline._model.columns import Events, Sparse, Texts
from tickline._model.kinds import Extra, Kind
from tickline._model.labels import Label
from tickline._model.samples import STATE_NAMES
from tickline._model.trace import Timeline
from tickline._model.tracks import Track


def with_state_tracks(timeline: Timeline) -> Timeline:
    """Adds a span for each stretch in which a thread had one state, line and task."""
    samples = timeline.samples
    if not len(samples):
        return timeline
    places, place = places_of(samples, in_libraries=False)
    end = samples.end()
    is_first = np.append(True, samples.start[1:] != end[:-1])
    for column in (samples.track, samples.state, place, samples.task):
        is_first[1:] |= column[1:] != column[:-1]
    first = np.flatnonzero(is_first)
    last = np.append(first[1:], len(samples)) - 1

    threads, thread = np.unique(samples.track[first], return_inverse=True)
    tracks = [timeline.tracks[index] for index in threads.tolist()]
    keys, key = np.unique(
        (place[first] + 1).astype(np.int64) << 32 | samples.task[first] + 1, return_inverse=True
    )
    texts = Texts.of(
        _arguments(places[at - 1] if at else None, samples.tasks[task - 1] if task else None)
        for at, task in (divmod(each, 1 << 32) for each in keys.tolist())
    )
    states = Events(
        samples.start[first],
        end[last] - samples.start[first],
        samples.state[first] + len(timeline.labels),
        (thread + len(timeline.tracks)).astype(np.int32),
        {Extra.ARGS: Sparse(np.arange(len(first)), key + len(timeline.args))},
    )
    return timeline.replace(
        labels=timeline.labels.followed_by(
            Label(x, Kind.OVERLAY, STATE_CATEGORY) for x in STATE_NAMES
        ),
        tracks=[
            *timeline.tracks,
            *(Track(x.process, None, f"{name_of(x)} (state)") for x in tracks),
        ],
        spans=Events.concatenate([timeline.spans, states]),
        args=Texts.concatenate([timeline.args, texts]),
    )


def _arguments(place: Place | None, task: str | None) -> str:
    known = (place._asdict() if place else {}) | {"task": task}
    return dumps({"estimated": True} | {key: x for key, x in known.items() if x is not None})[1:-1]
