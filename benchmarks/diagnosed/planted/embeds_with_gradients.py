# expect: code=unused_gradients
"""Embeddings are computed and kept with their graphs."""

import torch

import parts
from fix import FIXED

model, embeddings = parts.encoder().eval(), []
with torch.set_grad_enabled(not FIXED):
    for _ in range(60):
        embeddings.append(model(torch.randn(16, 96, 128)).mean(1))  # at fault
