"""Running a program under a profile, for `tickline run` and `tickline gate`."""
