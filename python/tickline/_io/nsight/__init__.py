"""The SQLite export of NVIDIA Nsight Systems."""
