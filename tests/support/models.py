"""Small models, each with a training step. Importing this skips a test module without torch."""

import inspect

import pytest

torch = pytest.importorskip("torch", reason="needs torch; make test-all installs it")
nn = torch.nn


def takes(function, parameter):
    return parameter in inspect.signature(function).parameters


def experimental_config(**options):
    """Skips the test on a torch that lacks one of the options."""
    try:
        return torch._C._profiler._ExperimentalConfig(**options)
    except TypeError:
        pytest.skip(f"this torch lacks one of {', '.join(options)}")


def _mlp():
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Dropout(), nn.Linear(32, 4))
    return model, torch.randn(8, 16), torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def _convolutional():
    layers = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    model = nn.Sequential(*layers, nn.Conv2d(8, 4, 3, stride=2, groups=2), nn.Flatten())
    return model, torch.randn(2, 3, 16, 16), torch.optim.Adam(model.parameters(), foreach=True)


def _transformer():
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    model = nn.TransformerEncoder(layer, 2)
    return model, torch.randn(2, 10, 32), torch.optim.AdamW(model.parameters())


MODELS = {"mlp": _mlp, "convolutional": _convolutional, "transformer": _transformer}


def training_step(name, scope=torch.profiler.record_function):
    """A step that has run once already, so that every later run of it does the same."""
    torch.manual_seed(0)
    model, batch, optimizer = MODELS[name]()

    def step():
        with scope("forward"):
            loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    step()
    return step
