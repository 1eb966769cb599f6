"""What a formula says of one call of an operator."""

from collections.abc import Callable
from typing import NamedTuple

from tickline._analysis.tensors import Inputs


class Work(NamedTuple):
    flops: int
    bytes: int  # the least traffic: each input is read once, and each output written once
    # The type whose peak rate limits it. Elementwise work has none, because with at most one FLOP
    # for each byte it reaches the memory's limit first.
    precision: str | None = None


# A formula raises UnknownError for inputs that it cannot count.
Formula = Callable[[Inputs], Work]
