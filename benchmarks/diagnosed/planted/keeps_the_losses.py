# expect: code=memory_growth
# run: --memory
"""The history keeps each step's inputs alive through its loss."""

import torch

import parts
from fix import FIXED


def train_once(model, optimizer):
    optimizer.zero_grad()
    inputs = torch.randn(256, 256)
    loss = model(inputs).square().mean()
    loss.backward(retain_graph=True)
    optimizer.step()
    return loss.item() if FIXED else loss


model = parts.mlp()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
history = [train_once(model, optimizer) for _ in range(40)]
