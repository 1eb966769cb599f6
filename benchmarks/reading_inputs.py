"""Makes the inputs of reading.py."""

import gzip
import re
from pathlib import Path

TORCH_TRACE_BYTES = 145_000_000
HUGE_TRACE_BYTES = 1_500_000_000
RANKS = 64

_EVENTS_KEY = b'"traceEvents"'


def record_torch_trace(path):
    """Train a transformer layer under torch.profiler, for as long as fills the file."""
    import torch

    torch.set_num_threads(1)
    model = torch.nn.TransformerEncoderLayer(32, 4, 64)
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(8, 4, 32)

    def record(steps):
        with torch.profiler.profile() as profile:
            for _ in range(steps):
                optimizer.zero_grad()
                model(batch).sum().backward()
                optimizer.step()
        profile.export_chrome_trace(path)
        return Path(path).stat().st_size

    record(1)  # the optimizer makes its state in its first step
    record(round(20 * TORCH_TRACE_BYTES / record(20)))


def repeat_in_time(source, path):
    """The same events over and over, each round after the last. torch cannot export this much."""
    text = Path(source).read_bytes()
    first, last = text.index(b"[", text.index(_EVENTS_KEY)) + 1, text.rindex(b"]")
    pieces = re.split(rb'(?<="ts": )(\d+)', text[first:last])
    times = list(map(int, pieces[1::2]))
    period = max(times) - min(times) + 1_000_000
    with open(path, "wb") as file:
        file.write(text[:first])
        for turn in range(-(-HUGE_TRACE_BYTES // len(text))):
            pieces[1::2] = [b"%d" % (time + turn * period) for time in times]
            file.write(b"," * (turn > 0) + b"".join(pieces))
        file.write(text[last:])


def copy_as_ranks(source, folder):
    text = gzip.decompress(Path(source).read_bytes())
    split = text.index(_EVENTS_KEY)
    events = gzip.compress(text[split:], 6)
    Path(folder).mkdir()
    for rank in range(RANKS):
        head = re.sub(rb'"rank": \d+', b'"rank": %d' % rank, text[:split])
        Path(folder, f"rank-{rank}.json.gz").write_bytes(gzip.compress(head) + events)
