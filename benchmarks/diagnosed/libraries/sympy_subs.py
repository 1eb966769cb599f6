# expect: code=hotspot
"""SymPy, "Numeric computation": subs and evalf are slow, so use lambdify."""

import sympy

from fix import FIXED

x = sympy.Symbol("x")
slope = sympy.diff(sympy.sin(x) * sympy.exp(-x * x) / (1 + x * x), x)
compiled = sympy.lambdify(x, slope, "math")
for step in range(1200):
    value = compiled(step / 100) if FIXED else slope.subs(x, step / 100).evalf()  # at fault
