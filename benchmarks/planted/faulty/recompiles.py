# expect: code=recompile name=score
"""Every request has a new length, and dynamic shapes are off."""

import torch


@torch.compile(backend="aot_eager", dynamic=False)
def score(tokens):
    return (tokens @ tokens.T).softmax(-1).sum()


for length in range(200, 207):
    for _ in range(20):
        score(torch.randn(length, 256))
