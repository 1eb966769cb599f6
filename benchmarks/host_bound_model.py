"""Trains a small transformer for some seconds, and prints what a step took in nanoseconds.

Its operators are so small that the host sets the pace, as it does for a job on a fast GPU.
"""

import json
import sys
import time

import torch


def training_step():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    layer = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4)
    optimizer, batch = torch.optim.AdamW(model.parameters()), torch.randn(2, 8, 32)

    def step():
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


def main(seconds):
    step, steps = training_step(), 0
    step()
    began = time.perf_counter_ns()
    while (elapsed := time.perf_counter_ns() - began) < seconds * 1e9:
        step()
        steps += 1
    print(json.dumps(elapsed / steps))


if __name__ == "__main__":
    main(float(sys.argv[1]))
