# expect: code=hotspot
"""pandas, "Essential basic functionality": iterating through its objects is generally slow."""

import numpy as np
import pandas as pd

from fix import FIXED

rng = np.random.default_rng(0)
orders = pd.DataFrame({"price": rng.random(60_000), "count": rng.integers(1, 9, 60_000)})
orders.to_csv("orders.csv")
orders = pd.read_csv("orders.csv")
if FIXED:
    totals = orders["price"] * orders["count"]
else:
    totals = [row["price"] * row["count"] for _, row in orders.iterrows()]  # at fault
print(orders.assign(total=totals).groupby("count").total.sum())
