# expect: code=data_wait
"""The collate function tokenizes every batch in Python."""

import functools
import zlib

import torch

import parts
from fix import either

TEXTS = [" ".join(f"word{i * j % 997}" for j in range(400)) for i in range(1600)]


@either(lambda function: function, functools.cache)
def tokenize(text):
    return [zlib.crc32(word.encode()) % 1000 for word in text.split()][:32]  # at fault


def collate(texts):
    return torch.tensor([tokenize(text) for text in texts for _ in range(3)][::3])


embedding, model = torch.nn.Embedding(1000, 128), parts.encoder()
optimizer = torch.optim.Adam(model.parameters())
for tokens in torch.utils.data.DataLoader(TEXTS, batch_size=64, collate_fn=collate):
    optimizer.zero_grad()
    model(embedding(tokens)).square().mean().backward()
    optimizer.step()
