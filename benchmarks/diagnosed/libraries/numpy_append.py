# expect: code=growing_cost
"""NumPy, `append`: it allocates and fills a new array."""

import numpy as np

from fix import FIXED

rng, signal, pieces = np.random.default_rng(0), np.empty(0), []
for _ in range(3000):
    piece = np.sin(rng.random(1000))
    if FIXED:
        pieces.append(piece)
    else:
        signal = np.append(signal, piece)  # at fault
print(np.concatenate([signal, *pieces]).std())
