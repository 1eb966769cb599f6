"""`FIXED` is set in the run that has the program's fix."""

import os

FIXED = os.environ.get("FIXED") == "1"


def either(before, after):
    return after if FIXED else before
