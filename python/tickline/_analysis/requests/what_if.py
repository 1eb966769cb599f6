"""`whatif` for a server, whose predictions are of its requests' latency."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from tickline._analysis.diff.names import matching, split_function_name
from tickline._analysis.explain.lines import by_function
from tickline._analysis.intervals import Union, union_of_all, union_of_rows
from tickline._analysis.names import partial_labels
from tickline._analysis.replay.report import Piece, PredictedRoute, Prediction, Scaled
from tickline._analysis.replay.scaling import labels_fitting, no_such_name
from tickline._analysis.requests.latency import Savings, predict
from tickline._analysis.requests.lines import is_applications, lines_of_requests
from tickline._analysis.requests.report import request_notes
from tickline._analysis.requests.units import Requests
from tickline._analysis.threads.frames import any_frame_is, nearest_frame
from tickline._model.columns import Events, Mask
from tickline._model.errors import ArgumentError
from tickline._model.kinds import Kind
from tickline._model.notes import merge_notes

_HELD_UP, _ELSEWHERE = "(held up by other requests)", "(outside your code)"
_LARGEST_FACTOR = 1e6


def predict_latency(requests: Requests, scale: Mapping[str, float], rows: int) -> Prediction:
    if max(scale.values(), default=0) > _LARGEST_FACTOR:
        raise ArgumentError(
            f"a factor for a server's requests may be {_LARGEST_FACTOR:,.0f} at most"
        )
    if scale and requests.turns.shared_threads:
        raise ArgumentError(
            "cannot predict a change for requests that greenlets served at once, since the trace "
            "does not say which of them ran; record them one at a time"
        )
    scaling = _Scaling(requests, scale)
    for pattern in scale:
        if not any(times.any() for times in _Scaling(requests, {pattern: 0}).savings()):
            raise ArgumentError(
                f"{pattern!r} was not seen inside any request, so its effect on their latency "
                "cannot be predicted"
            )
    savings = scaling.savings()
    latencies = {route: predict(requests, savings, route) for route in requests.examined}
    routes = [
        PredictedRoute(requests.routes[at], len(x.recorded), *x.percentiles(50), *x.percentiles(99))
        for at, x in sorted(latencies.items(), key=lambda item: -item[1].recorded.sum())
    ]
    scaled = [Scaled(name, factor, scaling.matched[name]) for name, factor in scale.items()]
    notes, path = merge_notes([*requests.run.notes, *request_notes(requests.run)]), _path(requests)
    return Prediction(None, None, [] if scale else path, path, [], scaled, notes, routes, rows)


def _path(requests: Requests) -> list[Piece]:
    """The time of the steady requests, by the user's innermost function."""
    run, steady = requests.run, requests.is_steady
    times = by_function(
        run, [x for x in lines_of_requests(requests, steady) if is_applications(requests, x)]
    )
    times[_HELD_UP] = int((requests.duration - requests.own_ns)[steady].sum())
    times[_ELSEWHERE] = int(requests.duration[steady].sum()) - times.total()
    return [Piece(name, "host", time) for name, time in (+times).most_common()]


class _Scaling:
    """A name's time is that of its spans if those are complete, and else that of its samples.

    A coroutine's time includes its awaits. Where several names fit, the innermost one counts.
    """

    def __init__(self, requests: Requests, scale: Mapping[str, float]) -> None:
        self._requests, self._scale, run = requests, scale, requests.run
        self._is_used = run.census.calls > 0
        self.matched: Counter[str] = Counter()  # spans, for each pattern
        functions = {name for x in run.samples.frames for name in (x.function, x.called) if name}
        functions |= {x.function for place in requests.turns.places for x in place.frames}
        self._labels: dict[str, Mask] = {}
        self._factors: dict[str, float] = {}  # by a function's name
        self._traced: set[str] = set()  # the functions that have all their spans
        for pattern in sorted(scale, key=lambda pattern: "*" not in pattern):
            labels = labels_fitting(run.head, pattern, self._is_used)
            self.matched[pattern] = int(run.census.calls[labels].sum())
            self._labels[pattern] = labels & ~partial_labels(run.head)
            found = {*matching(pattern, functions), *self._functions_of(labels)}
            if not found and not labels.any():
                raise no_such_name(run.head, pattern, self._is_used, functions)
            self._factors |= dict.fromkeys(found, scale[pattern])
            self._traced |= self._functions_of(self._labels[pattern])

    def _functions_of(self, labels: Mask) -> set[str]:
        head = self._requests.run.head
        called = head.labels.names_where(labels & head.labels_of(Kind.CALL))
        tasks = head.labels.names_where(labels & head.labels_of(Kind.TASK))
        return {*tasks, *(x.name for x in map(split_function_name, called) if x)}

    def savings(self) -> Savings:
        return self._of_spans().plus(self._of_samples()).plus(self._of_awaits())

    def _of_spans(self) -> Savings:
        requests = self._requests
        found = {
            x: requests.run.spans_labelled(own) for x, own in self._labels.items() if own.any()
        }
        savings, claimed = Savings.none(requests), union_of_all([])
        for pattern, spans in sorted(found.items(), key=lambda item: item[1].duration.mean()):
            periods = self._periods_of(spans, self._labels[pattern]) - claimed
            savings = savings.plus(Savings.during(requests, periods, 1 - self._scale[pattern]))
            claimed |= periods
        return savings

    def _periods_of(self, spans: Events, labels: Mask) -> Union:
        """A span begins in a turn, or lies around turns, as a pool's task and a request do."""
        requests, turns = self._requests, self._requests.turns
        turn = turns.at(spans.track, spans.start)
        periods = turns.on_strands(turn[turn >= 0], spans.start[turn >= 0], spans.end()[turn >= 0])
        for track, own in turns.threads.items():
            around = union_of_rows(spans, np.flatnonzero((turn < 0) & (spans.track == track)))
            own = own[around.covers(turns.start[own])]
            periods |= turns.on_strands(own, turns.start[own], turns.end[own])
        own = np.flatnonzero(labels[requests.run.spans.label[requests.rows]][turns.request])
        whole = requests.start[turns.request[own]], requests.end[turns.request[own]]
        return periods | turns.on_strands(own, *whole)

    def _of_samples(self) -> Savings:
        requests, samples = self._requests, self._requests.run.samples
        factors = {name: x for name, x in self._factors.items() if name not in self._traced}
        if not factors or not len(samples):
            return Savings.none(requests)
        frame = nearest_frame(samples, lambda x: x.function in factors or x.called in factors)
        of_frame = [factors.get(x.called, factors.get(x.function, 1)) for x in samples.frames]
        share = 1 - np.array([*of_frame, 1])[frame]
        share[any_frame_is(samples, lambda x: x.function in self._traced)] = 0
        return Savings.none(requests)._replace(running=requests.running.in_turns(share))

    def _of_awaits(self) -> Savings:
        requests, turns = self._requests, self._requests.turns
        factor_of = self._factors.get
        factors = [
            next((f for x in reversed(place.frames) if (f := factor_of(x.function)) is not None), 1)
            for place in turns.places
        ]
        share = (1 - np.array(factors))[turns.place[turns.previous]]
        return Savings.none(requests)._replace(awaiting=share * requests.waits.awaited_ns)
