# expect: code=memory_growth name=remember
# run: --memory
"""Hidden states are kept for a report that is never written."""

import torch

import parts

history = []


def remember(model, inputs):
    history.append(model[0](inputs).detach())


model = parts.mlp()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for inputs, labels in parts.batches(40):
    parts.train_step(model, optimizer, inputs, labels)
    remember(model, inputs)
