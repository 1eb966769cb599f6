"""An overhead budget that soon leaves operators out, even of a tiny program."""

from tickline._record.sources.torch import source

# With every operator taken to cost a millisecond, about a tenth of the steps are sampled.
SHARE = 0.3


def make_operators_costly(monkeypatch):
    monkeypatch.setattr(source, "operator_ns", lambda with_inputs: 1e6)
