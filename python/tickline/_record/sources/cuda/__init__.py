"""Kernels, copies and runtime calls, recorded through CUPTI."""
