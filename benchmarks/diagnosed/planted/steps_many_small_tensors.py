# expect: code=optimizer
"""AdamW updates many small layers one by one."""

import torch

import parts
from fix import FIXED

model = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(24)))
optimizer = torch.optim.AdamW(model.parameters(), fused=FIXED)
for batch in parts.batches(100, 8):
    parts.train_step(model, optimizer, *batch)
