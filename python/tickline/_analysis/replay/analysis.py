"""`tickline whatif` and `tickline.what_if`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tickline import _kernels
from tickline._analysis.base import Analysis
from tickline._analysis.detail import detail_notes
from tickline._analysis.names import NO_SPAN, partial_names, row_name
from tickline._analysis.replay.graph import NoSpan
from tickline._analysis.replay.model import Model, Replay
from tickline._analysis.replay.report import Piece, PredictedStep, Prediction, Scaled
from tickline._analysis.replay.scaling import Scaling, parse_scale, scaled_graph
from tickline._analysis.replay.stretches import Outcome, stretches
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._model.errors import ArgumentError
from tickline._model.kinds import DEVICE_KINDS
from tickline._model.notes import make_note, merge_notes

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

    def combining(self) -> None:
        return None

    def answer(self, run: Run) -> Prediction:
        if run.served:
            from tickline._analysis.requests.what_if import predict_latency

            return predict_latency(run.served, dict(self.scale), self.rows)
        run, launchers = without_launcher(run)
        if run.census.spans.any():
            return self.predict(run, stretches(run), launchers)
        if self.scale:
            raise ArgumentError("there is nothing to scale, since the trace has no spans")
        return Prediction(0, 0, [], [], [], [], run.notes)

    def predict(self, run: Run, parts: Iterable[tuple[Slice, Model]], launchers: int) -> Prediction:
        scale = dict(self.scale)
        scaling = Scaling(run, scale)
        outcome = Outcome(run, needs_operators=run.lacks.operators and scaling.needs_operators(run))
        path, recorded_path = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for part, model in parts:
            replay = model.recorded
            recorded_path.update(pieces := self._path(model, replay))
            if scale:
                factors = scaling.factors(model)
                replay = model.predict(graph := scaled_graph(model, factors))
                pieces = self._path(model, replay)
                outcome.caveats.add_scaling(model, graph, replay, factors != 1)
                del graph
            path.update(pieces)
            outcome.add(part, model, replay)
            del part, model, replay  # before the next one is read
        notes = [*run.notes, make_note("launcher_left_out", launchers), *outcome.caveats.notes()]
        notes += detail_notes(run)
        partial = partial_names(run.head, raw=self.raw)
        has_no_length = outcome.caveats.has_clients or run.lacks.usual_stretches
        return Prediction(
            outcome.baseline_ns,
            None if scale and has_no_length else outcome.predicted_ns,
            _pieces(_less_unseen(path, outcome.unseen_ns), outcome.predicted_ns, partial),
            _pieces(recorded_path, outcome.baseline_ns, partial),
            list(_steps(run, outcome)),
            [Scaled(name, factor, scaling.matched[name]) for name, factor in scale.items()],
            merge_notes(notes),
            (),
            self.rows,
            outcome.caveats.is_paced_from_outside,
            run.lacks.usual_stretches,
        )

    def _path(self, model: Model, replay: Replay) -> Counter[tuple[str, str]]:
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
        return pieces


def _pieces(path: Counter[tuple[str, str]], length: int, partial: Set[str]) -> list[Piece]:
    """No span covers the time between one stretch's last span and the next one's first."""
    path[_NO_SPAN_PIECES[NoSpan.HOST]] += length - path.total()
    return [
        Piece(name, side, time, side == "host" and name in partial)
        for (name, side), time in path.most_common()
        if time
    ]


def _less_unseen(path: Counter[tuple[str, str]], unseen_ns: int) -> Counter[tuple[str, str]]:
    """An operator that was not recorded lies in some other piece, so they all share its saving."""
    whole = max(path.total(), 1)
    return Counter({key: time * (whole - unseen_ns) // whole for key, time in path.items()})


def without_launcher(run: Run) -> tuple[Run, int]:
    """A launcher only polls its ranks, and would seem to take just as long whatever they did.

    Also returns how many processes were left out.
    """
    processes = {track.process for track in run.head.tracks if track.stream is None}
    unranked = {process for process in processes if process.rank is None}
    if not unranked or len({process.rank for process in processes - unranked}) < 2:
        return run, 0
    return run.only(np.array([x.process not in unranked for x in run.head.tracks])), len(unranked)


def _steps(run: Run, outcome: Outcome) -> Iterator[PredictedStep]:
    for loop in run.loops:
        rank = run.head.tracks[loop.track[0]].process.rank
        columns = loop.number, *outcome.step_lengths(loop), loop.is_warm_up
        for number, total, time, warm_up in zip(*(x.tolist() for x in columns), strict=True):
            yield PredictedStep(number, total, time, warm_up, rank)
