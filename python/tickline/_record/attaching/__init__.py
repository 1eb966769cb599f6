"""The side of `tickline attach` that runs in the process that is recorded."""
