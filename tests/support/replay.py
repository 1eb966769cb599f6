"""Ways to look at a replay."""

import numpy as np

import tickline
from tickline._analysis.replay.model import Model
from tickline._analysis.run import Run


def model_of(trace):
    run = Run.of(trace)
    return Model(run, run.landmarks)


def path_of(prediction):
    return {piece.name: piece.critical_ns for piece in prediction.critical_path}


def predicted(trace, **scale):
    assert_replays_exactly(trace)
    prediction = tickline.what_if(trace, scale)
    length = sum(piece.critical_ns for piece in prediction.critical_path)
    has_clients = any(note.code == "outside_clients" for note in prediction.notes)
    assert prediction.predicted_ns == (None if has_clients and scale else length)
    return length


def assert_replays_exactly(trace):
    model = model_of(trace)
    replay = model.recorded
    np.testing.assert_array_equal(replay.time, model.graph.time)
    _, times = replay.critical_edges()
    assert (times.sum(), (times >= 0).all()) == (model.baseline_ns, True)
