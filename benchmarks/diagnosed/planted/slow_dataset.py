# expect: code=data_wait
"""Each image is decompressed in the training process."""

import os
import zlib

import torch

import parts
from fix import either

PACKED = zlib.compress(os.urandom(64) * 20_000)


def decode(index):
    zlib.decompress(PACKED)  # at fault
    return torch.randn(3, 32, 32)


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 960

    def __getitem__(self, index):
        return decode(index), index % 10


model = parts.convnet()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for images, labels in torch.utils.data.DataLoader(
    Images(), batch_size=32, num_workers=either(0, 2)
):
    parts.train_step(model, optimizer, images, labels)
