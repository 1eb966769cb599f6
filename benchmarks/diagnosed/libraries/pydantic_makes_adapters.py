# expect: code=hotspot
"""Pydantic, "Performance tips": make a TypeAdapter once, and not in each call."""

import json

from pydantic import TypeAdapter

from fix import FIXED

Scores = dict[str, list[tuple[int, float]]]
once = TypeAdapter(Scores)
for number in range(10_000):
    text = json.dumps({"scores": [[number, 0.5]] * 10})
    adapter = once if FIXED else TypeAdapter(Scores)  # at fault
    adapter.validate_json(text)
