"""Models and data that the programs share."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def mlp(width=768):
    layers = [nn.Linear(256, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(width, 10))


def convnet():
    features = [nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()]
    return nn.Sequential(*features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10))


def encoder():
    layer = nn.TransformerEncoderLayer(128, 4, 256, dropout=0.0, batch_first=True)
    return nn.TransformerEncoder(layer, 2)


def batches(count, size=256, shape=(256,)):
    return [(torch.randn(size, *shape), torch.randint(10, (size,))) for _ in range(count)]


def image_loader(count, size=32):
    images = TensorDataset(torch.randn(count * size, 3, 32, 32), torch.randint(10, (count * size,)))
    return DataLoader(images, batch_size=size, shuffle=True)


def train_step(model, optimizer, inputs, labels):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(inputs), labels)
    loss.backward()
    optimizer.step()
    return loss
