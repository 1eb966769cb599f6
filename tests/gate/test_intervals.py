import math
import random

import pytest

from tickline._gate.intervals import paired, student_quantile, unpaired

NOISES = {
    "normal": lambda chance: math.exp(chance.gauss(0, 0.05)),
    "bursts": lambda chance: chance.uniform(1, 1.02) * chance.choice([1, 1, 1.6]),
    "heavy tail": lambda chance: 1 + 0.02 * chance.paretovariate(1.2),
}


def times(chance, noise, count, scale=1.0):
    return [round(1e8 * scale * NOISES[noise](chance)) for _ in range(count)]


def misses(estimate, truth):
    return not estimate.low <= truth <= estimate.high


@pytest.mark.parametrize("noise", NOISES)
def test_the_interval_holds_however_often_it_is_looked_at(noise):
    chance, missed = random.Random(1), 0
    for _ in range(200):
        before, after = times(chance, noise, 40), times(chance, noise, 40, 1.1)
        missed += any(misses(paired(before[:n], after[:n], 0.05), 1.1) for n in range(1, 41))
    assert missed <= 10


def test_outliers_do_not_keep_the_interval_open():
    after = [100 + n % 3 for n in range(28)] + [5000, 9000]
    estimate = paired([100] * 30, after, 0.05)
    assert 1 <= estimate.low <= estimate.ratio <= estimate.high < 1.03


def test_a_few_rounds_that_happen_to_agree_give_no_bounds():
    assert paired([100] * 4, [200] * 4, 0.05).high == math.inf


@pytest.mark.parametrize("grows", [False, True])
def test_the_interval_for_saved_runs_holds(grows):
    chance, missed = random.Random(2), 0
    for _ in range(400):
        before, after = times(chance, "normal", 4), times(chance, "normal", 12, 1.3)
        missed += any(
            misses(unpaired(before, after[:n], 0.05, growing=(False, grows), drift=None), 1.3)
            for n in (range(2, 13) if grows else [12])
        )
    assert missed <= 20


def test_single_runs_are_bounded_only_by_a_stated_drift():
    assert unpaired([100], [200], 0.05, growing=(False, False), drift=None).high == math.inf
    estimate = unpaired([100], [200], 0.05, growing=(False, False), drift=0.25)
    assert estimate == pytest.approx((2, 1.6, 2.5))


@pytest.mark.parametrize(("freedom", "tabled"), [(1, 12.706), (2, 4.303), (5, 2.571), (30, 2.042)])
def test_students_quantiles_match_the_tables(freedom, tabled):
    assert student_quantile(freedom, 0.05) == pytest.approx(tabled, abs=1e-3)
