# scale: decode=0.25
"""A DataLoader without workers, whose decoding gets faster."""

import torch
import work

import tickline


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 320

    def __getitem__(self, index):
        decode()
        return torch.zeros(16), 0


def decode():
    work.compute(work.either(4, 1))


def train(batch):
    work.compute(20)
    model(batch).sum().backward()
    optimizer.step()


model = torch.nn.Linear(16, 2)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
with tickline.span("measured"):
    for batch, _ in torch.utils.data.DataLoader(Images(), batch_size=8, num_workers=0):
        train(batch)
