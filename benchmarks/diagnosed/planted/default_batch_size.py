# expect: code=small_batches
"""A DataLoader keeps its default batch size of one."""

import torch

import parts
from fix import either

rows = torch.utils.data.TensorDataset(*parts.batches(1, 2500)[0])
model = parts.mlp(128)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in torch.utils.data.DataLoader(rows, batch_size=either(1, 32)):
    parts.train_step(model, optimizer, *batch)
