# expect: code=hotspot
"""pandas, `read_csv`: the C engine is faster than the Python one."""

import io

import pandas as pd

from fix import either

text = "\n".join(f"{row},{row % 97},name{row % 1000},{row / 7}" for row in range(500_000))
table = pd.read_csv(io.StringIO(text), header=None, engine=either("python", "c"))  # at fault
print(table.groupby(2)[3].mean().max())
