# run: --memory
"""Training on batches that are in memory."""

import torch

import parts

model = parts.mlp()
optimizer = torch.optim.Adam(model.parameters())
losses = [parts.train_step(model, optimizer, *batch).item() for batch in parts.batches(80)]
