# expect: code=memory_growth
# run: --memory
"""Hidden states are kept for a report that is never written."""

import torch

import parts
from fix import FIXED

history = []


def remember(model, inputs):
    hidden = model[0](inputs).detach()  # at fault
    history.append(hidden.mean().item() if FIXED else hidden)


model = parts.mlp()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for inputs, labels in parts.batches(40):
    parts.train_step(model, optimizer, inputs, labels)
    remember(model, inputs)
