"""The dependencies of a trace, its critical path, and its replay with other times."""
