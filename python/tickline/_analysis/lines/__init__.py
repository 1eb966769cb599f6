"""Time by line, estimated from samples."""
