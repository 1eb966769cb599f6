"""Seeded traces whose names collide, tie and change in all the ways that tables must handle."""

import random

from support.traces import TraceBuilder
from tickline._model.kinds import Kind

_NAMES = [
    *("", "a", "b", "aten::mm", "aten::is_leaf", "_Z3foov", "foo()", "[memory]", "a [device]"),
    *("ProfilerStep#1", "ProfilerStep#2", "日本語の名前", "tab\there", "x" * 80, "x" * 81),
    *("f (app.py:3)", "f (app.py:9)", "f (app.py)", "g (old/lib.py:1)", "g (new/lib.py:1)"),
    *("app.py(3): f", "<built-in method get of dict object at 0x7f01>"),
]
_HOST_KINDS = [Kind.SPAN, Kind.SCOPE, Kind.OPERATOR, Kind.CALL, Kind.CALL]


def random_trace(seed, *, muting=False):
    choose = random.Random(seed)
    builder, names = TraceBuilder(), choose.sample(_NAMES, choose.randint(1, len(_NAMES)))
    # In the largest unit, times that differ by a nanosecond are equal as floats.
    unit = choose.choice([1, 1000, 2**52])
    has_device, has_memory = choose.random() < 0.5, choose.random() < 0.5
    for number in range(choose.choice([0, 3, 25, 60])):
        name, thread = choose.choice(names), choose.randint(1, 2)
        start = unit * choose.randrange(30)
        end = start + unit * choose.randrange(6) + choose.randrange(2)
        extras = {"async_": 1} if choose.random() < 0.1 else {}
        builder.span(name, start, end, choose.choice(_HOST_KINDS), thread, **extras)
        if has_device and choose.random() < 0.4:
            builder.launch(start, start, number, thread=thread)
            kind = choose.choice([Kind.KERNEL, Kind.DEVICE_COPY])
            builder.kernel(end, end + unit, choose.choice(names), kind, correlation=number, bytes=8)
        if has_memory and choose.random() < 0.4:
            name = choose.choice(["[memory]", "[memory]", "[OutOfMemory]"])
            place = {"bytes": choose.choice([-8, 8, 64]), "device": choose.randint(-1, 0)}
            builder.mark(name, unit * choose.randrange(40), Kind.ALLOCATION, thread, **place)
    muted = choose.sample(names, min(len(names), 4)) if muting else []
    return builder.build(metadata={"muted_calls": muted})
