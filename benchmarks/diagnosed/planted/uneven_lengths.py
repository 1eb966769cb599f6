# expect: code=imbalance
# ranks: 2
"""In each step one rank has long sequences and the other short ones, in no fixed order."""

import random

import torch
import torch.distributed as dist
import torch.distributed.nn

import parts
from fix import either

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(parts.encoder())
optimizer = torch.optim.SGD(model.parameters(), 0.01)
chance = random.Random(1)
for _ in range(30):
    is_long = chance.randrange(2) == dist.get_rank()
    optimizer.zero_grad()
    model(torch.randn(16, either(112 if is_long else 16, 64), 128)).mean().backward()
    optimizer.step()
del model
dist.destroy_process_group()
