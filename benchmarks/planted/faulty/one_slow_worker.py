# expect: code=data_wait name=read_sample
"""A single loader worker reads from slow storage."""

import time

import torch

import parts


def read_sample():
    time.sleep(0.002)
    return torch.randn(3, 32, 32)


class Remote(torch.utils.data.Dataset):
    def __len__(self):
        return 800

    def __getitem__(self, index):
        return read_sample(), index % 10


model = parts.convnet()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in torch.utils.data.DataLoader(Remote(), batch_size=32, num_workers=1):
    parts.train_step(model, optimizer, *batch)
