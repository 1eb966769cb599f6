"""Recognises a model that generates text, which has to take its tokens one at a time."""

from __future__ import annotations

from tickline._analysis.run import Run
from tickline._model.kinds import Kind

_FEWEST_TOKENS = 12


def generates(run: Run) -> bool:
    """It attends, picks a token and appends that, again and again."""
    picks = _calls(run, "argmax", "multinomial")
    return run.steps is None and _FEWEST_TOKENS <= picks <= min(_appends(run), _attentions(run))


def generates_without_cache(run: Run) -> bool:
    """With a cache, each attention also appends to its keys and to its values."""
    return generates(run) and _appends(run) < _attentions(run)


def _appends(run: Run) -> int:
    return _calls(run, "cat", "index_copy_")


def _attentions(run: Run) -> int:
    return _calls(run, "scaled_dot_product_attention", "softmax")


def _calls(run: Run, *operators: str) -> int:
    names = frozenset(f"aten::{operator}" for operator in operators)
    return int(run.census.calls[run.head.labels.named(names, Kind.OPERATOR)].sum())
