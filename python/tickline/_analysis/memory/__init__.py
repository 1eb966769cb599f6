"""Allocated memory: its peak, what was live at it, and its growth."""
