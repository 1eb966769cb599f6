# expect: code=growing_cost
"""A leaderboard is copied and sorted again for every score."""

import random

from fix import FIXED

scores = []
for _ in range(9000):
    scores.append(random.random())
    if not FIXED:
        scores = sorted(scores, key=abs)  # at fault
print(sorted(scores)[-1])
