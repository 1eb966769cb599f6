"""A trace that is read together with the capture of the graphs that it replays."""

from __future__ import annotations

import os

from tickline._io.opening import open_path
from tickline._model.errors import ArgumentError
from tickline._model.stored import OnProgress, StoredTrace
from tickline._model.trace import Timeline
from tickline._transform.captured_graphs import read_graph_sets
from tickline._transform.join_graphs import join_graphs


class Capture:
    """A file, or a folder with one for each batch size or rank. It is read once for all ranks."""

    def __init__(self, path: str) -> None:
        self.path, files = path, open_path(path).traces
        self.files = {os.path.realpath(file.path) for file in files}
        self.sets = [x for file in files for x in read_graph_sets(file.read(keep_args=True))]
        if not self.sets:
            raise ArgumentError(
                f"{path!r} is not a trace of graph capture: it has no call that begins one"
            )


class WithGraphs(StoredTrace):
    def __init__(self, replay: StoredTrace, capture: Capture) -> None:
        super().__init__(replay.path)
        self._replay, self._capture, self.graphs = replay, capture, capture.path

    def read(self, *, keep_args: bool, on_progress: OnProgress | None = None) -> Timeline:
        replay = self._replay.read(keep_args=keep_args, on_progress=on_progress)
        return join_graphs(replay, self._capture.sets, self._capture.path)
