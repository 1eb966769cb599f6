"""The FLOPs and bytes of operators, and how near they came to what the hardware can do."""
