# expect: code=straggler rank=0
# ranks: 3
"""Of three ranks, the first writes metrics in every step."""

import time

import torch
import torch.distributed as dist
import torch.distributed.nn

import parts
from fix import either


def write_metrics():
    time.sleep(either(0.06, 0))  # at fault


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(parts.mlp(256))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in parts.batches(25, 64):
    parts.train_step(model, optimizer, *batch)
    if dist.get_rank() == 0:
        write_metrics()
del model
dist.destroy_process_group()
