# expect: code=slow_step
"""Every eighth step writes a large checkpoint."""

import json
import zlib

import torch

import parts
from fix import FIXED


def save_checkpoint(model):
    with open("checkpoint", "wb") as file:
        for weight in model.parameters():
            file.write(zlib.compress(json.dumps(weight.tolist()[:200]).encode(), 1))  # at fault


model = parts.mlp()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step, batch in enumerate(parts.batches(40)):
    if step % 8 == 7 and not FIXED:
        save_checkpoint(model)
    parts.train_step(model, optimizer, *batch)
