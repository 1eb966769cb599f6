# expect: code=optimizer
"""A large embedding has dense gradients."""

import torch

from fix import FIXED

words = torch.nn.EmbeddingBag(300_000, 32, sparse=FIXED)
optimizer = torch.optim.Adagrad(words.parameters())
for _ in range(30):
    optimizer.zero_grad()
    words(torch.randint(300_000, (128, 20))).square().mean().backward()
    optimizer.step()  # at fault
