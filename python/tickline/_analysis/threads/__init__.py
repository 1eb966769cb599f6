"""What the samples say of the threads: which had work, and what they competed for."""
