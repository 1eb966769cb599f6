# expect: code=anomaly_detection
"""Lightning, "Debug your model": anomaly detection slows training significantly."""

import lightning
import torch

import parts
from fix import FIXED


class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = parts.encoder()

    def training_step(self, batch):
        return self.model(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
trainer = lightning.Trainer(max_epochs=1, detect_anomaly=not FIXED, **quiet)
batches = [torch.randn(8, 32, 128) for _ in range(60)]
trainer.fit(Task(), torch.utils.data.DataLoader(batches, batch_size=None))
