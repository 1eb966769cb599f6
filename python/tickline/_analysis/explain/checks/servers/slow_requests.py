"""Requests that take far longer than others of their route."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.checks.servers import findings
from tickline._analysis.explain.checks.servers.heaviest import advice_on_queries
from tickline._analysis.explain.diagnosis import Diagnosis, on_lines
from tickline._analysis.requests.latency import Savings
from tickline._analysis.requests.slow import slow_groups
from tickline._analysis.requests.units import Requests

_IF_COLLECTING = (
    "Call gc.freeze() once the server has started, so that a collection has less to do."
)
_OTHERWISE = "Find what sends those requests there, and make it faster or do it in the background."


def slow_requests(requests: Requests) -> Iterator[Diagnosis]:
    turns = requests.turns
    for group in slow_groups(requests):
        advice = _IF_COLLECTING if group.is_collection else _OTHERWISE
        if group.lines and not group.is_collection:
            advice = f"{advice} {advice_on_queries(requests, group.lines[0])}".rstrip()
        figure, cost = f"{group.factor:.1f}x", group.excess_ns
        diagnosis = on_lines(
            requests.run, "slow_requests", figure, group.message, advice, cost, group.lines
        )
        share = np.isin(turns.request, group.requests) * (1 - 1 / group.factor)
        awaited = requests.waits.awaited_ns
        savings = Savings(share * turns.duration, share * awaited, np.zeros(len(turns)))
        diagnosis = diagnosis._replace(other_names=group.names)
        yield findings.with_prediction(
            requests, group.route, diagnosis, "Making them typical", savings
        )
