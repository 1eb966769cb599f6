"""Time per name, as in torch.profiler's table."""
