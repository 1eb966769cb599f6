# expect: code=straggler rank=1
# ranks: 2
"""Rank 1 has a slow augmentation, and rank 0 a slow start."""

import time

import torch
import torch.distributed as dist
import torch.distributed.nn

import parts
from fix import FIXED


def load_checkpoint():
    time.sleep(2 if dist.get_rank() == 0 else 0)


def augment(inputs):
    time.sleep(0.04 if dist.get_rank() == 1 and not FIXED else 0)  # at fault
    return inputs


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(parts.mlp())
optimizer = torch.optim.SGD(model.parameters(), 0.01)
load_checkpoint()
for inputs, labels in parts.batches(20):
    parts.train_step(model, optimizer, augment(inputs), labels)
del model
dist.destroy_process_group()
