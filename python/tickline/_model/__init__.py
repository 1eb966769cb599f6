"""The trace and its vocabulary. Nothing here imports the rest of tickline."""
