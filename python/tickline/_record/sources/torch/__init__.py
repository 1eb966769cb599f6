"""PyTorch's operators, and living beside torch.profiler and torch.compile."""
