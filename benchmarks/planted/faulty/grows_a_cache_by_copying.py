# expect: code=copies name=extend_cache
"""Inference copies its whole cache to add one entry."""

import torch

import parts


def extend_cache(cache, entry):
    return torch.cat([cache, entry])


model, cache = parts.mlp(256).eval(), torch.zeros(1_000_000, 10)
with torch.no_grad():
    for inputs, _ in parts.batches(80, 64):
        cache = extend_cache(cache, model(inputs))
