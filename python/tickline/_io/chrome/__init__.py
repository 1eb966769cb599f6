"""Reading and writing Chrome trace JSON."""
