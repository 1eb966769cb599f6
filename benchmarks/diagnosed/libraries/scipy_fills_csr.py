# expect: code=growing_cost
"""SciPy, `csr_array`: changes to the sparsity structure are expensive, so use LIL or DOK."""

import numpy as np
from scipy import sparse

from fix import either

links = either(sparse.csr_array, sparse.lil_array)((2000, 2000))
for row, column in np.random.default_rng(0).integers(2000, size=(8000, 2)).tolist():
    links[row, column] = 1  # at fault
print((links.tocsr() @ links.tocsr()).nnz)
