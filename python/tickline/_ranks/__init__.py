"""Analyses many ranks. Each is read alone, and only its small answer is kept."""
