# expect: code=unused_gradients
"""A GAN's critic is trained on a batch that is still attached to the generator."""

import torch
from torch import nn

import parts
from fix import FIXED

generator = nn.Sequential(
    nn.Linear(64, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 256)
)
critic = parts.mlp(128)
of_generator, of_critic = (torch.optim.SGD(x.parameters(), 0.001) for x in (generator, critic))
for real, _ in parts.batches(40):
    fake = generator(torch.randn(256, 64))
    of_critic.zero_grad()
    scores = critic(fake.detach() if FIXED else fake) - critic(real)
    scores.tanh().mean().backward(retain_graph=True)  # at fault
    of_critic.step()
    of_generator.zero_grad()
    (-critic(fake).tanh().mean()).backward()
    of_generator.step()
