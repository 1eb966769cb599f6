"""Questions asked of a trace, each a function of its columns. registry.py lists them."""
