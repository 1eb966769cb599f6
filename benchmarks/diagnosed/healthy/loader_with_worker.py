"""A worker reads the data while the model computes."""

import time

import torch

import parts


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 1600

    def __getitem__(self, index):
        time.sleep(0.0001)
        return torch.randn(3, 32, 32), index % 10


torch.set_num_threads(1)
model = parts.convnet()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in torch.utils.data.DataLoader(Images(), batch_size=32, num_workers=1):
    parts.train_step(model, optimizer, *batch)
