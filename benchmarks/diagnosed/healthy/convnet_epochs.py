"""Three epochs from a DataLoader, each followed by an evaluation."""

import torch

import parts


def accuracy(model, loader):
    with torch.no_grad():
        return sum((model(images).argmax(1) == labels).sum().item() for images, labels in loader)


model, loader, held_out = parts.convnet(), parts.image_loader(20), parts.image_loader(10)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(3):
    for batch in loader:
        parts.train_step(model, optimizer, *batch)
    accuracy(model, held_out)
