"""Each module adds one family of dependencies to a graph."""
