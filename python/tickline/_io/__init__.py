"""Reading and writing traces. formats.py lists the formats."""
