# expect: code=garbage_collection
"""A large graph of small objects is built, which the collector scans again and again."""

import gc

from fix import FIXED

if FIXED:
    gc.disable()
nodes = [{"id": number, "edges": [[], []]} for number in range(700_000)]  # at fault
print(len(nodes))
