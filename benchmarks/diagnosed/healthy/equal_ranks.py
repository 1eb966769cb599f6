# ranks: 2
"""Two ranks with equal work."""

import torch
import torch.distributed as dist
import torch.distributed.nn

import parts

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(parts.convnet())
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in parts.batches(30, 64, (3, 32, 32)):
    parts.train_step(model, optimizer, *batch)
del model
dist.destroy_process_group()
