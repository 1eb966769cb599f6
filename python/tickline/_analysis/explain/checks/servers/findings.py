"""What the checks of a server share: the bar, and the prediction of a route's latency."""

from __future__ import annotations

from tickline._analysis.explain.bar import SHARE
from tickline._analysis.explain.diagnosis import Diagnosis
from tickline._analysis.requests.latency import Savings, predict
from tickline._analysis.requests.units import Requests
from tickline._text.phrases import percent, shown
from tickline._text.units import format_about, format_rounded

# Of the time of all requests. It is low, because one route that streams can have nearly all.
_SHARE_OF_ALL = 0.002
_NOTABLE_CHANGE = 0.05


def own_time_of(requests: Requests, route: int) -> int:
    """That of its steady requests, less the time for which others held them up."""
    return int(requests.own_ns[requests.is_steady & (requests.route == route)].sum())


def clears_bar(requests: Requests, route: int, cost: float) -> bool:
    whole = requests.own_ns[requests.is_steady].sum()
    return cost >= max(SHARE * own_time_of(requests, route), _SHARE_OF_ALL * whole, 1)


def share_of(requests: Requests, route: int, cost: float) -> str:
    return percent(cost, max(own_time_of(requests, route), cost))


def name_of(requests: Requests, route: int) -> str:
    return shown(requests.routes[route])


def with_prediction(
    requests: Requests, route: int, diagnosis: Diagnosis, words: str, savings: Savings
) -> Diagnosis:
    """`words` is the subject of a sentence."""
    latency, diagnosis = predict(requests, savings, route), of_route(requests, route, diagnosis)
    if requests.run.lacks.usual_stretches:
        return diagnosis  # its median is not the server's
    median, predicted = latency.percentiles(50)
    effect = f"leave this route's median at {format_about(median)} under this load"
    # Rare slow requests are not in the median.
    means = float(latency.recorded.mean()), float(latency.predicted.mean())
    for what, (before, after) in (("mean", means), ("median", (median, predicted))):
        if after < (1 - _NOTABLE_CHANGE) * before:
            change = f"from {format_rounded(before)} to {format_about(after)}"
            effect = f"take this route's {what} {change}"
    advice = f"{diagnosis.advice} {words} would {effect}."
    return diagnosis._replace(advice=advice, latency_ns=median, predicted_ns=predicted)


def of_route(requests: Requests, route: int, diagnosis: Diagnosis) -> Diagnosis:
    return diagnosis._replace(route=requests.routes[route])
