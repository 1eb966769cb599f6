# expect: code=recompile
"""Every request has a new length, and dynamic shapes are off."""

import torch

from fix import FIXED


@torch.compile(backend="aot_eager", dynamic=FIXED)
def score(tokens):
    return (tokens @ tokens.T).softmax(-1).sum()


for length in range(200, 207):
    for _ in range(20):
        score(torch.randn(length, 256))  # at fault
