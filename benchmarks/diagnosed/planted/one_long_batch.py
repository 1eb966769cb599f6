# expect: code=slow_step step=17
# run: --shapes
"""One batch was not truncated."""

import torch

import parts
from fix import FIXED

model = parts.encoder()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(30):
    tokens = torch.randn(8, 768 if step == 17 and not FIXED else 64, 128)
    optimizer.zero_grad()
    model(tokens).mean().backward()
    optimizer.step()
