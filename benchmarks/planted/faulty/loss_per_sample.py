# expect: code=tiny_operators name=margin_loss
"""The loss is added up one sample at a time."""

import torch

import parts


def margin_loss(scores, labels):
    total = 0
    for row, label in zip(scores, labels, strict=True):
        total = total + torch.relu(1 - row[label] + row.mean())
    return total / len(labels)


model = parts.mlp()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for inputs, labels in parts.batches(25):
    optimizer.zero_grad()
    margin_loss(model(inputs), labels).backward()
    optimizer.step()
