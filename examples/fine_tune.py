"""Fine-tune a small transformer on made-up tokens. docs/tutorial.md finds what slows it down."""

import argparse

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import tickline

WORDS, WIDTH, LENGTH, BATCH = 256, 192, 64, 8


class Model(nn.Module):
    def __init__(self, checkpointing):
        super().__init__()
        self.checkpointing = checkpointing
        self.embed, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, batch_first=True) for _ in range(3)
        )

    def forward(self, tokens):
        x = self.embed(tokens)
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=False) if self.checkpointing else layer(x)
        return self.head(x)


@tickline.span("train")
def train(model, optimizer, steps):
    for _ in range(steps):
        tokens = torch.randint(WORDS, (BATCH, LENGTH))
        loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print(f"loss {loss.item():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpointing", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--steps", type=int, default=12)
    options = parser.parse_args()
    torch.manual_seed(0)
    model = Model(options.checkpointing)
    train(model, torch.optim.AdamW(model.parameters()), options.steps)
