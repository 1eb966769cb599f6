# run: --shapes
"""Training under Lightning."""

import lightning
import torch

import parts


class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = parts.mlp()

    def training_step(self, batch):
        return self.model(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
trainer = lightning.Trainer(max_epochs=1, **quiet)
batches = [torch.randn(1024, 256) for _ in range(60)]
trainer.fit(Task(), torch.utils.data.DataLoader(batches, batch_size=None))
