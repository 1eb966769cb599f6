"""Confidence intervals for the ratio of two sides' times.

Everything works on logarithms. An interval over a growing number of rounds is a confidence
sequence: the chance that it misses at any look, however many there are, is at most `alpha`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean, median, pstdev, stdev
from typing import NamedTuple

# Fewer rounds than this say too little about how the noise is shaped.
LEAST_ROUNDS = 5


class Estimate(NamedTuple):
    """Candidate over baseline. With no bounds yet, `low` is 0 and `high` is infinite."""

    ratio: float
    low: float = 0.0
    high: float = math.inf


def paired(before: Sequence[int], after: Sequence[int], alpha: float) -> Estimate:
    """For rounds that each ran both sides, so that slow drift cancels.

    Alternating the order makes a round's noise symmetric, so its mean and its median are one
    number. Bounds on the mean close first on a quiet machine, and bounds on the median ignore
    outliers. Each gets half of `alpha`, and the result is what both allow.
    """
    logs = [_log(new) - _log(old) for old, new in zip(before, after, strict=True)]
    if len(logs) < LEAST_ROUNDS:
        return Estimate(math.exp(median(logs)))
    mean, radius = fmean(logs), _sequential_radius(logs, alpha / 2)
    lows, highs = zip((mean - radius, mean + radius), _median_bounds(logs, alpha / 2), strict=True)
    low, high = max(lows), min(highs)
    if low > high:
        # The noise is lopsided after all, as when only some runs are slow. Trust neither alone.
        low, high = min(lows), max(highs)
    return _estimate(min(max(median(logs), low), high), low, high)


def unpaired(
    before: Sequence[int],
    after: Sequence[int],
    alpha: float,
    *,
    growing: tuple[bool, bool],
    drift: float | None,
) -> Estimate:
    """For sides measured at different times, whose machine may have differed by `drift`.

    A single run has no spread of its own, so it is bounded only where `drift` is given.
    """
    samples = [[_log(time) for time in times] for times in (before, after)]
    centre = fmean(samples[1]) - fmean(samples[0])
    if drift is None and min(map(len, samples)) == 1:
        return Estimate(math.exp(centre))
    if any(growing):
        radius = sum(
            (_sequential_radius if grows else _fixed_radius)(logs, alpha / 2)
            for logs, grows in zip(samples, growing, strict=True)
        )
    else:
        # Banerjee's bound, which holds however the two spreads differ.
        radius = math.hypot(*(_fixed_radius(logs, alpha) for logs in samples))
    radius += math.log1p(drift or 0)
    return _estimate(centre, centre - radius, centre + radius)


def fewest_rounds(alpha: float) -> int:
    """The rounds that `paired` needs before both of its bounds can decide, whatever the noise."""
    return next(n for n in itertools.count(LEAST_ROUNDS) if _most_outliers(n, alpha / 2) >= 0)


def standard_error(*sides: Sequence[int], like: Sequence[Sequence[int]]) -> float:
    """Of the logarithm of the ratio. A side with very few runs also varies as much as `like`'s."""

    def spread(times: Sequence[int]) -> float:
        return stdev(map(_log, times)) if len(times) > 1 else 0.0

    errors = (
        max(spread(own), spread(other) if len(own) < LEAST_ROUNDS else 0) / math.sqrt(len(own))
        for own, other in zip(sides, like, strict=True)
    )
    return math.hypot(*errors)


def _log(time: int) -> float:
    return math.log(max(time, 1))


def _estimate(*logs: float) -> Estimate:
    return Estimate(*(math.exp(log) if log < 700 else math.inf for log in logs))


def _sequential_radius(logs: Sequence[float], alpha: float) -> float:
    """A t-test's likelihood ratio, mixed over effect sizes, is a martingale; this inverts it."""
    count = len(logs)
    if count < LEAST_ROUNDS:
        return math.inf
    # The mixture's precision. Any is valid, and this one gives bounds from LEAST_ROUNDS on.
    precision = 1.5 * math.sqrt(alpha)
    weight = count + precision
    level = (alpha**2 * precision / weight) ** (1 / count)
    return pstdev(logs) * math.sqrt(weight * (1 - level) / (weight * level - precision))


def _median_bounds(logs: Sequence[float], alpha: float) -> tuple[float, float]:
    outliers = _most_outliers(len(logs), alpha)
    if outliers < 0:
        return -math.inf, math.inf
    ordered = sorted(logs)
    return ordered[outliers], ordered[-1 - outliers]


@cache
def _most_outliers(count: int, alpha: float) -> int:
    """How many rounds may lie beyond a value that is still ruled out as the median, or -1.

    The evidence is a sign test's likelihood ratio, mixed evenly over every bias of the coin.
    """

    def evidence(few: int) -> float:
        ways = math.lgamma(count + 2) - math.lgamma(few + 1) - math.lgamma(count - few + 1)
        return count * math.log(2) - ways

    return sum(evidence(few) >= -math.log(alpha) for few in range(count // 2 + 1)) - 1


def _fixed_radius(logs: Sequence[float], alpha: float) -> float:
    if len(logs) == 1:
        return 0.0
    return student_quantile(len(logs) - 1, alpha) * stdev(logs) / math.sqrt(len(logs))


@cache
def student_quantile(freedom: int, alpha: float) -> float:
    """What the size of Student's t exceeds with probability `alpha`."""
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, freedom) < 1 - alpha else (low, angle)
    return math.sqrt(freedom) * math.tan(high)


def _within(angle: float, freedom: int) -> float:
    """P(|t| < sqrt(freedom) * tan(angle)), which is a finite series in the angle's cosine."""
    odd, cosine = freedom % 2, math.cos(angle)
    term, series = cosine**odd, 0.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= cosine**2 * (power + 1) / (power + 2)
    series *= math.sin(angle)
    return (angle + series) * 2 / math.pi if odd else series
