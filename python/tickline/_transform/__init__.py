"""Functions that make one trace from others."""
