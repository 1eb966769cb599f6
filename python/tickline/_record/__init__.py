"""Recording: the functions that a program calls, and the sources that record on its behalf."""
