# expect: code=recomputation
"""Transformers, "Efficient training": gradient checkpointing slows training by about 20%."""

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

from fix import FIXED

sizes = {"hidden_size": 192, "intermediate_size": 768, "num_hidden_layers": 3}
model = BertForSequenceClassification(BertConfig(vocab_size=500, num_attention_heads=4, **sizes))
rows = [{"input_ids": torch.randint(500, (64,)), "labels": x % 2} for x in range(240)]
options = {"save_strategy": "no", "report_to": "none", "num_train_epochs": 1}
arguments = TrainingArguments("out", gradient_checkpointing=not FIXED, **options)
Trainer(model, arguments, train_dataset=rows).train()
