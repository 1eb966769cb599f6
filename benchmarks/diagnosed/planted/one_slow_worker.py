# expect: code=data_wait
"""A single loader worker reads from slow storage."""

import time

import torch

import parts
from fix import either


def read_sample():
    time.sleep(0.002)  # at fault
    return torch.randn(3, 32, 32)


class Remote(torch.utils.data.Dataset):
    def __len__(self):
        return 3200

    def __getitem__(self, index):
        return read_sample(), index % 10


torch.set_num_threads(1)
model = parts.convnet()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in torch.utils.data.DataLoader(Remote(), batch_size=32, num_workers=either(1, 12)):
    parts.train_step(model, optimizer, *batch)
