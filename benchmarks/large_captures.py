"""The peak memory and the time of each command on a capture of 900 MB, and on one of three times
that. The program trains a tiny transformer, with allocations, shapes and modules recorded.

Needs torch, and 4 GB of scratch space.
"""

import subprocess
import sys
import time
from functools import partial

import harness
from cpu_costs import run_python

STEPS = 11_000
MOST_MB = 1_000
KEYS = ("name", "module", "shape", "line", "kernel")
PROGRAM = """
import sys, torch

torch.set_num_threads(1)
layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, dropout=0.0)
model = torch.nn.TransformerEncoder(layer, 2)
optimizer = torch.optim.AdamW(model.parameters())
rows = torch.utils.data.TensorDataset(torch.randn(2 * int(sys.argv[1]), 8, 16))
for (batch,) in torch.utils.data.DataLoader(rows, batch_size=2):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
"""


def recorded(scratch, steps):
    folder, script = scratch / f"capture-of-{steps}-steps", scratch / "train.py"
    if not folder.exists():
        script.write_text(PROGRAM)
        options = ["--memory", "--shapes", "--modules", "--capture-dir", folder]
        command = [sys.executable, "-m", "tickline", "run", *options, script, str(steps)]
        subprocess.run(command, check=True, capture_output=True)
    return folder


def commands(scratch):
    yield from (("explain",), ("steps",), ("memory",), ("report", "-o", scratch / "report.html"))
    yield from (("table", "--by", key) for key in KEYS)
    yield "whatif", "--scale", "aten::addmm=0.5"


def cost(command, folder):
    started = time.perf_counter()
    _, usage = run_python("-m", "tickline", *command, folder)
    return {"seconds": time.perf_counter() - started, "MB": usage.ru_maxrss * 1024 / 1e6}


def measure(report, scratch, replicates):
    folders = [recorded(scratch, steps) for steps in (STEPS, 3 * STEPS)]
    sizes = [sum(x.stat().st_size for x in folder.rglob("*")) / 1e6 for folder in folders]
    for command in commands(scratch):
        name = " ".join(command[: 3 if command[0] == "table" else 1])
        contenders = {
            size: partial(cost, command, x) for size, x in zip(sizes, folders, strict=True)
        }
        for size, used in harness.interleave(contenders, replicates).items():
            report.figure(f"{name} on {size:,.0f} MB", used["seconds"], "s")
            report.at_most(f"{name} on {size:,.0f} MB, peak memory", used["MB"], MOST_MB, "MB")


def main():
    parser = harness.parser(__doc__, replicates=1)
    report = harness.Report()
    with harness.options_with_scratch(parser) as options:
        measure(report, options.scratch, options.replicates)
    report.show(options.json)


if __name__ == "__main__":
    main()
