"""The trace's data types. Nothing here imports the rest of tickline."""
