# expect: code=tiny_operators
"""Inference post-processes each row with operators of its own."""

import torch

import parts
from fix import FIXED


def decode_boxes(scores):
    if FIXED:
        return list(zip(scores.argmax(1).tolist(), scores.amax(1).sigmoid().tolist(), strict=True))
    return [(row.argmax().item(), row.max().sigmoid().item()) for row in scores]  # at fault


def predict(model, inputs):
    return decode_boxes(model(inputs))


model = parts.mlp(256).eval()
with torch.inference_mode():
    for inputs, _ in parts.batches(60):
        predict(model, inputs)
