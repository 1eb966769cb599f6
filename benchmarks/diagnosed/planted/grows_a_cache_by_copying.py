# expect: code=copies
"""Inference copies its whole cache to add one entry."""

import torch

import parts
from fix import FIXED


def extend_cache(cache, entry):
    if FIXED:
        cache[: len(entry)] = entry
        return cache
    return torch.cat([cache, entry])  # at fault


model, cache = parts.mlp(256).eval(), torch.zeros(1_000_000, 10)
with torch.no_grad():
    for inputs, _ in parts.batches(80, 64):
        cache = extend_cache(cache, model(inputs))
