# scale: augment=0.1
# ranks: 2
"""One of two gloo ranks gets faster than the other."""

import torch
import torch.distributed as dist
import work

import tickline


def augment():
    work.pause(work.either(50, 5))


def read():
    work.pause(25)


dist.init_process_group("gloo")
dist.barrier()
with tickline.span("measured"):
    for _ in range(25):
        (augment if dist.get_rank() else read)()
        dist.all_reduce(torch.ones(1000))
dist.destroy_process_group()
