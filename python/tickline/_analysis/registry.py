"""The table of analyses. Each row becomes a command, and is imported only when it is run."""

from typing import NamedTuple


class Entry(NamedTuple):
    location: str  # of the Analysis subclass
    purpose: str  # for --help


ANALYSES = {
    "explain": Entry("_analysis.explain.analysis:Explain", "what is wrong, and what to change"),
    "whatif": Entry(
        "_analysis.replay.analysis:WhatIf", "the critical path, and what a change would save"
    ),
    "table": Entry(
        "_analysis.summary.analysis:Table",
        "time per name, module, input shape, kernel, class or line",
    ),
    "queue": Entry(
        "_analysis.queues.analysis:Queues",
        "queue depth, idle time and its causes, and the spans to blame",
    ),
    "copies": Entry("_analysis.copies:Copies", "memory copies by direction, with bandwidth"),
    "collectives": Entry(
        "_analysis.communication.analysis:Collectives",
        "each collective's bytes and bandwidth, and which rank the others waited for",
    ),
    "steps": Entry(
        "_analysis.steps.analysis:Steps",
        "each step's device work, data wait and host work, and the straggler among ranks",
    ),
    "requests": Entry(
        "_analysis.requests.report:RequestsByRoute",
        "a server's latency by route, and what its slow requests did differently",
    ),
    "memory": Entry(
        "_analysis.memory.report:Memory", "peak memory, what was live at it, and growth per step"
    ),
}
