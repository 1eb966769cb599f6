# expect: code=imports
"""A tool imports SymPy for a command that is not run, and NumPy for the one that is."""

import sys

import numpy as np

from fix import FIXED

if not FIXED:
    import sympy  # at fault


def solve(text):
    return sympy.solve(text)


def average():
    return sum(np.sort(np.random.default_rng(x).random(10_000)).mean() for x in range(2000))


print(solve(sys.argv[1]) if sys.argv[1:] else average())
