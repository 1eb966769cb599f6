# expect: code=growing_cost
"""pandas, `concat`: building a DataFrame by adding rows in a loop is not recommended."""

import numpy as np
import pandas as pd

from fix import FIXED, either

readings = np.random.default_rng(0).random((2500, 300))
table = pd.DataFrame(readings if FIXED else readings[:1])
for reading in either(readings, ()):
    table.loc[len(table)] = reading  # at fault
print(table.mean().max())
