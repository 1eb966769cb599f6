# expect: code=unused_gradients
"""Only the head is trained, but the backbone still requires gradients."""

import torch

import parts
from fix import FIXED

model = parts.convnet()
model[:-1].requires_grad_(not FIXED)
optimizer = torch.optim.Adam(model[-1].parameters())
for batch in parts.batches(50, 64, (3, 32, 32)):
    parts.train_step(model, optimizer, *batch)
