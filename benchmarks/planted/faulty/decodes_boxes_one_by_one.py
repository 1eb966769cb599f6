# expect: code=tiny_operators name=decode_boxes
"""Inference post-processes each row with operators of its own."""

import torch

import parts


def decode_boxes(scores):
    return [(row.argmax().item(), row.max().sigmoid().item()) for row in scores]


def predict(model, inputs):
    return decode_boxes(model(inputs))


model = parts.mlp(256).eval()
with torch.inference_mode():
    for inputs, _ in parts.batches(60):
        predict(model, inputs)
