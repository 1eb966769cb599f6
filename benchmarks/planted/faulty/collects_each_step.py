# expect: code=garbage_collection name=tidy_up
"""The loop calls the garbage collector, to be safe."""

import gc

import torch

import parts


def tidy_up():
    gc.collect()


model = parts.mlp()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in parts.batches(20):
    parts.train_step(model, optimizer, *batch)
    tidy_up()
