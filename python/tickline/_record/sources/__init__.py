"""The sources of events that record on the program's behalf."""
