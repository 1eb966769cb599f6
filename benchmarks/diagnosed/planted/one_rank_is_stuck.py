# expect: code=hang rank=1
# ranks: 2
"""One rank waits for a file for ever, until the other times out."""

import os
import time
from datetime import timedelta

import torch
import torch.distributed as dist

import parts
from fix import FIXED


def wait_for_file():
    while not os.path.exists("never"):
        time.sleep(0.1)  # at fault


dist.init_process_group("gloo", timeout=timedelta(seconds=8))
model = torch.nn.parallel.DistributedDataParallel(parts.mlp(256))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step, batch in enumerate(parts.batches(20, 64)):
    if step == 12 and dist.get_rank() == 1 and not FIXED:
        wait_for_file()
    parts.train_step(model, optimizer, *batch)
