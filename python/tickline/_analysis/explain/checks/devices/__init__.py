"""The checks of a device: why it is idle, what it moves, and what its kernels waste."""
