"""Train a small convolutional net under tickline, with torch.profiler's interface.

    python examples/train_classifier.py [FOLDER]

Only the import differs from a program written for torch.profiler. The dataset is slow on purpose:
the steps show as waiting for data, and the table shows what the loader's workers were doing.
"""

import sys
import time

import torch
from torch import nn

import tickline
from tickline.profiler import ProfilerActivity, profile, record_function, schedule


class SlowImages(torch.utils.data.Dataset):
    def __len__(self):
        return 160

    def __getitem__(self, index):
        with record_function("decode image"):
            time.sleep(0.004)
            return torch.randn(3, 32, 32), index % 10


def main(folder):
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(4)),
        *(nn.Flatten(), nn.Linear(16 * 8 * 8, 10)),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = torch.utils.data.DataLoader(SlowImages(), batch_size=16, num_workers=1)

    with profile(
        activities=[ProfilerActivity.CPU],
        schedule=schedule(wait=1, warmup=2, active=5, repeat=1),
        on_trace_ready=folder and tickline.profiler.tensorboard_trace_handler(folder),
        record_shapes=True,
        profile_memory=True,
    ) as prof:
        for images, labels in loader:
            with record_function("forward"):
                loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            prof.step()

    print(prof.key_averages().table(sort_by="self_cpu_time_total", row_limit=8))
    print(tickline.steps(prof.trace))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else None)
