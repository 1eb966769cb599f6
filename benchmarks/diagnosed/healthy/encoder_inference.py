# run: --shapes --modules
"""Batched inference with a transformer."""

import torch

import parts


@torch.inference_mode()
def embed(model, tokens):
    return model(tokens).mean(1)


model = parts.encoder().eval()
for _ in range(80):
    embed(model, torch.randn(16, 128, 128))
