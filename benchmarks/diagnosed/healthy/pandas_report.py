"""A table is joined, grouped and sorted as a whole."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
sales = pd.DataFrame({"shop": rng.integers(5000, size=4_000_000), "sum": rng.random(4_000_000)})
shops = pd.DataFrame({"shop": range(5000), "town": rng.integers(90, size=5000)})
print(sales.merge(shops).sort_values("sum").groupby("town")["sum"].median().max())
