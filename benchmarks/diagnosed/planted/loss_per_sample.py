# expect: code=tiny_operators
"""The loss is added up one sample at a time."""

import torch

import parts
from fix import FIXED


def margin_loss(scores, labels):
    if FIXED:
        return torch.relu(1 - scores.gather(1, labels[:, None])[:, 0] + scores.mean(1)).mean()
    total = 0
    for row, label in zip(scores, labels, strict=True):
        total = total + torch.relu(1 - row[label] + row.mean())  # at fault
    return total / len(labels)


model = parts.mlp()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for inputs, labels in parts.batches(25):
    optimizer.zero_grad()
    margin_loss(model(inputs), labels).backward()
    optimizer.step()
