"""Queue depth, idle time and its causes."""
