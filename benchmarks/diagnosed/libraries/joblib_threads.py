# expect: code=gil_contention
"""joblib, "Thread-based parallelism": threads help only if the function releases the GIL."""

import difflib

from joblib import Parallel, delayed

from fix import either


def similarity(seed):
    one, other = ([x * factor % 61 for x in range(1500)] for factor in (seed, seed + 1))
    return difflib.SequenceMatcher(None, one, other, autojunk=False).ratio()  # at fault


pool = Parallel(2, backend=either("threading", "multiprocessing"))
print(sum(pool(delayed(similarity)(seed) for seed in range(2, 58))))
