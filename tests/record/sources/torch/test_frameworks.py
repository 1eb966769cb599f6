"""`patch_torch()`, and the real frameworks that construct a profiler themselves."""

import json

import pytest

import tickline
from support.folders import ROOT
from support.models import torch
from support.recording import counts, run_script

LIGHTNING = """
    import lightning, torch, tickline
    from lightning.pytorch.profilers import PyTorchProfiler

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def training_step(self, batch, index):
            return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    tickline.patch_torch()
    trainer = lightning.Trainer(
        profiler=PyTorchProfiler(dirpath="out", filename="run"),
        max_epochs=1, accelerator="cpu", logger=False, enable_checkpointing=False,
    )
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(16, 4), batch_size=2))
"""

ACCELERATE = """
    import torch, tickline
    from accelerate import Accelerator, ProfileKwargs

    tickline.patch_torch()
    options = ProfileKwargs(
        activities=["cpu"],
        record_shapes=True,
        schedule_option={"wait": 1, "warmup": 1, "active": 3, "repeat": 1},
        output_trace_dir="out",
    )
    accelerator = Accelerator(cpu=True, kwargs_handlers=[options])
    model = accelerator.prepare(torch.nn.Linear(4, 1))
    with accelerator.profile() as profile:
        for _ in range(6):
            accelerator.backward(model(torch.ones(2, 4)).sum())
            profile.step()
    print(profile.key_averages().table())
"""


TRAINER = """
import torch, transformers

class Model(torch.nn.Linear):
    def forward(self, x):
        return {"loss": super().forward(x).sum()}

options = transformers.TrainingArguments("out", max_steps=6, use_cpu=True, report_to=[])
data = [{"x": torch.ones(4)}] * 64
transformers.Trainer(Model(4, 1), options, train_dataset=data, callbacks=[Profile()]).train()
"""


def our_export(folder):
    (path,) = folder.glob("*.json")
    assert "machine" in json.loads(path.read_text())  # which torch's exports lack
    return tickline.load(path)


def test_the_names_are_ours_until_the_block_ends():
    before = dict(vars(torch.profiler))
    with tickline.patch_torch():
        with tickline.patch_torch():
            pass
        with torch.profiler.profile() as profile, torch.profiler.record_function("scope"):
            torch.ones(1)
    assert counts(profile.trace).keys() >= {"scope", "aten::ones"}
    assert vars(torch.profiler) == before


def test_lightning_profiles_through_tickline(tmp_path):
    pytest.importorskip("lightning", reason="needs Lightning; make test-all installs it")
    run_script(tmp_path, LIGHTNING)
    found = counts(our_export(tmp_path / "out"))
    assert found["aten::linear"] == found["ProfilerStep*"] == 3
    assert any(name.endswith("training_step") for name in found)
    assert "aten::linear" in (tmp_path / "out/fit-run.txt").read_text()


def test_accelerate_profiles_through_tickline(tmp_path):
    pytest.importorskip("accelerate", reason="needs Accelerate; make test-all installs it")
    assert "aten::linear" in run_script(tmp_path, ACCELERATE).stdout
    assert counts(our_export(tmp_path / "out"))["aten::linear"] == 3


def test_the_manuals_callback_profiles_a_hugging_face_trainer(tmp_path):
    pytest.importorskip("transformers", reason="needs Transformers; make test-all installs it")
    manual = (ROOT / "docs/pytorch.md").read_text()
    (callback,) = (code for code in manual.split("```") if "(TrainerCallback)" in code)
    run_script(tmp_path, callback.removeprefix("python") + TRAINER)
    found = counts(our_export(tmp_path / "traces"))
    assert found["aten::linear"] == found["ProfilerStep*"] == 3
