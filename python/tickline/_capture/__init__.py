"""Recording: what a program calls, and the hooks that record on its behalf."""
