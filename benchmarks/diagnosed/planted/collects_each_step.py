# expect: code=garbage_collection
"""The loop calls the garbage collector, to be safe."""

import gc

import torch

import parts
from fix import FIXED


def tidy_up():
    if not FIXED:
        gc.collect()  # at fault


model = parts.mlp()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in parts.batches(20):
    parts.train_step(model, optimizer, *batch)
    tidy_up()
