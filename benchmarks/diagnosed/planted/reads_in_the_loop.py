# expect: code=data_wait
"""Each sample is read from slow storage in the training process."""

import time

import torch

import parts
from fix import either


class Remote(torch.utils.data.Dataset):
    def __len__(self):
        return 2560

    def __getitem__(self, index):
        time.sleep(0.0003)  # at fault
        return torch.zeros(3, 32, 32), index % 10


torch.set_num_threads(1)
model = parts.convnet()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in torch.utils.data.DataLoader(Remote(), batch_size=32, num_workers=either(0, 4)):
    parts.train_step(model, optimizer, *batch)
