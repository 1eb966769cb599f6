"""How much a page draws. Its figures never depend on these limits."""

from typing import NamedTuple


class Limits(NamedTuple):
    """With every limit reached, a page stays under 15 MB, of which Plotly takes 5."""

    boxes: int = 120_000
    tracks: int = 320
    names: int = 4_000
    frames: int = 4_000  # of each flame graph
    points: int = 40_000  # over all the curves of one drawing
    rows: int = 2_000
    steps: int = 1_000
    members: int = 60_000  # spans by which a search finds the boxes that they were merged into
    stretches: int = 10_000  # of the critical path
    modules: int = 400

    def shared_by(self, views: int) -> "Limits":
        return Limits(*(limit // views for limit in self))
