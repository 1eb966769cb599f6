# expect: code=frequent_collectives
# ranks: 2
"""Gradients are accumulated over four micro-batches, and reduced after each."""

from contextlib import nullcontext

import torch
import torch.distributed as dist
import torch.distributed.nn

import parts
from fix import FIXED

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(parts.mlp(1280))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for number, (inputs, _) in enumerate(parts.batches(80, 32), 1):
    with model.no_sync() if FIXED and number % 4 else nullcontext():
        model(inputs).mean().backward()  # at fault
    if number % 4 == 0:
        optimizer.step()
        optimizer.zero_grad()
del model
dist.destroy_process_group()
