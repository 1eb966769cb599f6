# expect: code=hotspot
"""NumPy, `vectorize`: it is for convenience and not for performance."""

import math

import numpy as np

from fix import either

values = np.sort(np.random.default_rng(0).random(8_000_000))
values = either(np.vectorize(math.log1p), np.log1p)(values)  # at fault
print(np.histogram(values, 100)[0].max())
