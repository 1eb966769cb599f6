"""`tickline whatif` and `tickline.what_if`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tickline import _kernels
from tickline._analysis.base import Analysis
from tickline._analysis.names import NO_SPAN, row_name
from tickline._analysis.replay.caveats import graph_notes, scaling_notes
from tickline._analysis.replay.graph import NoSpan
from tickline._analysis.replay.model import Model, Replay
from tickline._analysis.replay.report import Piece, PredictedStep, Prediction, Scaled
from tickline._analysis.replay.scaling import Scaling, parse_scale
from tickline._analysis.tree import Tree
from tickline._model.errors import ArgumentError
from tickline._model.kinds import DEVICE_KINDS
from tickline._model.notes import make_note, merge_notes
from tickline._model.trace import Timeline, Trace, timeline_of

if TYPE_CHECKING:
    from argparse import ArgumentParser

_NO_SPAN_PIECES = {
    NoSpan.HOST: (NO_SPAN, "host"),
    NoSpan.LAUNCH: ("(from a launch to its task)", "device"),
    NoSpan.BETWEEN_TASKS: ("(between tasks)", "device"),
    NoSpan.HAND_OVER: ("(handing tasks to workers)", "host"),
}


@dataclass(frozen=True)
class WhatIf(Analysis):
    scale: Sequence[tuple[str, float]] = ()

    needs_arguments = True  # for the records of a device's waits
    needs_ranks_together = True

    @classmethod
    def add_options(cls, parser: ArgumentParser) -> None:
        from argparse import ArgumentTypeError

        def scale(text: str) -> tuple[str, float]:
            try:
                return parse_scale(text)
            except ArgumentError as error:
                raise ArgumentTypeError(str(error)) from None

        parser.add_argument(
            "--scale",
            action="append",
            default=[],
            type=scale,
            metavar="NAME=FACTOR",
            help="predict the run if these spans took FACTOR times as long; * stands for any text",
        )
        parser.add_argument(
            "--rows", type=int, default=20, metavar="N", help="-1 shows all (default: %(default)s)"
        )

    def answer(self, trace: Trace) -> Prediction:
        timeline = timeline_of(trace)
        if model := model_of(timeline):
            return self.predict(model)
        if self.scale:
            raise ArgumentError("there is nothing to scale, since the trace has no spans")
        return Prediction(0, 0, [], [], [], [], timeline.notes)

    def predict(self, model: Model) -> Prediction:
        timeline, scale = model.timeline, dict(self.scale)
        replay = recorded = model.recorded
        path = recorded_path = self._path(model, recorded)
        scaled, notes = [], []
        if scale:
            scaling = Scaling(model, scale)
            replay = model.replay(graph := scaling.graph())
            path = self._path(model, replay)
            scaled = [Scaled(name, factor, scaling.matched[name]) for name, factor in scale.items()]
            notes = list(scaling_notes(model, graph, replay, scaling.factor != 1))
        return Prediction(
            model.baseline_ns,
            model.length_of(replay),
            path,
            recorded_path,
            list(_steps(model, replay)),
            scaled,
            merge_notes([*timeline.notes, *graph_notes(model, replay), *notes]),
            self.rows,
        )

    def _path(self, model: Model, replay: Replay) -> list[Piece]:
        labels, spans = model.timeline.labels, model.timeline.spans
        edges, times = replay.critical_edges()
        owner = model.graph.owner[edges]
        # A NoSpan is negative, so it counts back from the end of the sums.
        count = len(labels) + len(NoSpan)
        group = np.where(owner >= 0, spans.label[np.maximum(owner, 0)], count + owner)
        sums = _kernels.sum_by(group.astype(np.int32), times, count)
        pieces: Counter[tuple[str, str]] = Counter()
        for at in np.flatnonzero(sums).tolist():
            if at < len(labels):
                name = labels[at].name if self.raw else row_name(labels[at])
                pieces[name, "device" if labels[at].kind in DEVICE_KINDS else "host"] += int(
                    sums[at]
                )
            else:
                pieces[_NO_SPAN_PIECES[NoSpan(at - count)]] += int(sums[at])
        return [Piece(name, side, time) for (name, side), time in pieces.most_common()]


def model_of(timeline: Timeline) -> Model | None:
    """None if there is no span to replay."""
    timeline = _without_launcher(timeline)
    return Model(timeline, Tree(timeline)) if len(timeline.spans) else None


def _without_launcher(timeline: Timeline) -> Timeline:
    """A launcher only polls its ranks, and would seem to take just as long whatever they did."""
    processes = {track.process for track in timeline.tracks if track.stream is None}
    unranked = {process for process in processes if process.rank is None}
    if not unranked or len({process.rank for process in processes - unranked}) < 2:
        return timeline
    is_kept = np.array([track.process not in unranked for track in timeline.tracks])
    spans, marks = (x.where(is_kept[x.track]) for x in (timeline.spans, timeline.marks))
    notes = [*timeline.notes, make_note("launcher_left_out", len(unranked))]
    return timeline.replace(spans=spans, marks=marks, notes=notes)


def _steps(model: Model, replay: Replay) -> Iterator[PredictedStep]:
    for bounds in model.chains.steps:
        rank = model.timeline.tracks[bounds.track[0]].process.rank
        predicted = model.step_lengths(replay, bounds)
        columns = bounds.number, bounds.end - bounds.start, predicted, bounds.is_warm_up
        for number, total, time, warm_up in zip(*(x.tolist() for x in columns), strict=True):
            yield PredictedStep(number, total, time, warm_up, rank)
