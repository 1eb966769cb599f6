"""The runner on a simulated machine, with its own clock and seeded noise."""

import math
import random
from collections import Counter

import pytest

from tickline._analysis.diff.totals import NameTotals, Totals
from tickline._gate.checks import Verdict
from tickline._gate.rounds import Rounds
from tickline._gate.rules import Rules
from tickline._gate.runs import CannotCompareError
from tickline._model.notes import Note

SPANS = {"load": 100, "parse": 40, "write": 60}


class Machine:
    def __init__(self, noise=0.01, seed=0, drift=0.0):
        self.now, self.log, self.patience = 0, [], []
        self.chance, self.noise = random.Random(seed), noise
        self.drift, self.phase = drift, self.chance.uniform(0, 7)

    def compare(self, before, after, **rules):
        programs = [Program(self, "A", *before), Program(self, "B", *after)]
        return Rounds(programs, Rules(**rules), clock=lambda: self.now).compare()


class Program:
    """Spans and functions are milliseconds by name. Only a traced run shows the functions."""

    def __init__(self, machine, label, spans, functions=None, traced_notes=()):
        self.machine, self.label, self.spans = machine, label, spans
        self.functions, self.traced_notes = functions or {}, traced_notes

    def run(self, calls, rules, patience_ns):
        machine, traced = self.machine, calls != "none"
        machine.patience.append(patience_ns)
        machine.log.append(self.label.lower() if traced else self.label)
        speed = 1e6 * (1 + machine.drift * math.sin(machine.phase + machine.now / 5e9))
        names = {}
        for name, cost in (self.spans | (self.functions if traced else {})).items():
            cost = cost(machine) if callable(cost) else cost
            time = round(cost * speed * math.exp(machine.chance.gauss(0, machine.noise)))
            names[name] = NameTotals(name, "host", 1, time, time)
            names[name].is_function = name in self.functions
        machine.now += (wall := sum(row.self_ns for row in names.values()))
        notes = self.traced_notes if traced else ()
        return Totals(names, [], wall, 0, 0, False, traced, notes), wall


def test_sides_warm_up_then_alternate_and_a_pass_is_never_traced():
    machine = Machine()
    outcome = machine.compare([SPANS], [SPANS])
    assert (outcome.verdict, outcome.rounds) == (Verdict.PASS, 5)
    assert "".join(machine.log) == "AB" + "ABBAABBAAB"


def test_drift_raises_no_false_alarm_and_hides_no_slowdown():
    def verdicts(after):
        machines = (Machine(0.05, seed, drift=0.2) for seed in range(100))
        return Counter(m.compare([SPANS], [after], calls="none").verdict for m in machines)

    assert verdicts(SPANS) == {Verdict.PASS: 100}
    assert verdicts(SPANS | {"parse": 80}) == {Verdict.REGRESSION: 100}


def test_many_names_right_at_their_limit_rarely_raise_an_alarm():
    before = {f"span {n}": 20 for n in range(20)}
    after = dict.fromkeys(before, 22)
    rules = {"limits": {"*": None}, "calls": "none", "max_time": 10 * 10**9}
    outcomes = [Machine(0.05, seed).compare([before], [after], **rules) for seed in range(40)]
    assert sum(outcome.verdict is Verdict.REGRESSION for outcome in outcomes) <= 2


def test_noise_is_inconclusive_within_the_time_allowed():
    machine = Machine(noise=0.6)
    outcome = machine.compare([SPANS], [SPANS | {"parse": 60}], max_time=10**10, calls="none")
    assert outcome.verdict is Verdict.INCONCLUSIVE
    assert outcome.rounds > 10
    assert machine.now < 1.1 * 10**10
    assert outcome.notes[-1].code == "out_of_time"


def test_the_slowed_span_is_named_first_with_its_ratio():
    before, after = {"spin (a.py)": 200}, {"spin (a.py)": 250}
    outcome = Machine().compare([SPANS, before], [SPANS | {"parse": 90}, after])
    span, function = outcome.culprits
    assert (span.name, span.sure, function.name) == ("parse", True, "spin (a.py)")
    assert span.estimate.low < 90 / 40 < span.estimate.high


def test_a_tiny_span_over_its_own_limit_is_the_culprit():
    before, after = SPANS | {"tiny": 0.1}, SPANS | {"tiny": 0.2, "load": 104}
    assert Machine().compare([before], [after], limits={"tiny": None}).culprits[0].name == "tiny"


def test_a_function_leads_where_one_span_covers_everything():
    before, after = {"f (old.py)": 40, "g (old.py)": 160}, {"f (new.py)": 100, "g (new.py)": 160}
    outcome = Machine().compare([{"main": 200}, before], [{"main": 260}, after])
    assert [culprit.name for culprit in outcome.culprits] == ["f (new.py)", "main"]


def test_an_extracted_helper_is_neither_a_regression_nor_the_culprit():
    assert Machine().compare([SPANS], [SPANS, {"helper (a.py)": 900}]).verdict is Verdict.PASS
    after = SPANS | {"load": 10, "helper": 90, "parse": 90}
    assert Machine().compare([SPANS], [after]).culprits[0].name == "parse"


@pytest.mark.parametrize(
    ("rules", "verdict"),
    [
        ({}, Verdict.PASS),
        ({"limits": {"parse": None}}, Verdict.REGRESSION),
        ({"limits": {"parse": 0.5, "*": 0.1}}, Verdict.PASS),
        ({"limits": {"parse": None}, "floor": 15_000_000}, Verdict.PASS),
        ({"limits": {"parse": None}, "floor": 5_000_000}, Verdict.REGRESSION),
    ],
)
def test_limits_on_names_and_the_floor(rules, verdict):
    assert Machine().compare([SPANS], [SPANS | {"parse": 50}], **rules).verdict is verdict


def test_a_traced_run_that_lost_events_cannot_give_an_exact_count():
    side = [SPANS, {"f (a.py)": 1}, [Note("dropped_spans", 5, "dropped")]]
    with pytest.raises(CannotCompareError, match="lost data"):
        Machine().compare(side, side, exact_count=["f"])


def test_the_default_time_limit_leaves_room_for_a_verdict_on_a_slow_program():
    def verdicts(after, **rules):
        machines = (Machine(0.04, seed) for seed in range(20))
        return {m.compare([{"all": 50_000}], [{"all": after}], **rules).verdict for m in machines}

    assert verdicts(32_500) == {Verdict.PASS}
    assert verdicts(75_000) == {Verdict.REGRESSION}
    assert verdicts(32_500, max_time=60 * 10**9) == {Verdict.INCONCLUSIVE}


def test_the_default_time_limit_still_ends_a_comparison_that_cannot_be_decided():
    outcome = Machine(0.3).compare([{"all": 50_000}], [{"all": 55_000}], calls="none")
    assert (outcome.verdict, outcome.rounds) == (Verdict.INCONCLUSIVE, 9)


def test_a_slow_program_is_not_taken_to_hang():
    machine = Machine()
    machine.compare([{"all": 600_000}], [{"all": 600_000}])
    assert min(machine.patience) > 5 * 600 * 10**9


def test_a_slowdown_in_a_few_rounds_never_passes_once_it_has_been_seen():
    def now_and_then(machine):
        return 600 if machine.log.count("B") % 5 == 2 else 100

    outcome = Machine().compare([SPANS], [SPANS | {"load": now_and_then}], calls="none")
    assert outcome.verdict is not Verdict.PASS


@pytest.mark.parametrize("spans", [{"main": 1000}, {"setup": 800, "run": 200}])
def test_a_function_that_only_the_candidate_has_is_named_on_a_noisy_machine(spans):
    before = {f"f{n} (a.py)": cost for n, cost in enumerate([400, 300, 200, 100])}
    after = before | {"audit (a.py)": 300}
    *_, last = spans
    slower = spans | {last: spans[last] + 300}
    named = Counter(
        Machine(0.2, seed).compare([spans, before], [slower, after]).culprits[0].name
        for seed in range(40)
    )
    assert named["audit (a.py)"] >= 38, named


def test_a_renamed_function_is_not_the_culprit_on_a_noisy_machine():
    before = {"old (a.py)": 600, "parse (a.py)": 200}
    after = {"new (a.py)": 600, "parse (a.py)": 600}
    named = Counter(
        Machine(0.15, seed)
        .compare([{"main": 800}, before], [{"main": 1200}, after])
        .culprits[0]
        .name
        for seed in range(40)
    )
    assert named["parse (a.py)"] >= 38, named


DATABASE = {"db.orders": 50, "db.users": 50, "render": 100}


@pytest.mark.parametrize(
    ("limits", "changes", "verdict"),
    [
        ({"db.*": 0.25}, {"db.price": 200}, Verdict.REGRESSION),
        ({"db.*": 0.25}, {"db.price": 10}, Verdict.PASS),
        ({"db.*": 0.25}, {"db.orders": 70, "db.users": 30}, Verdict.REGRESSION),
        ({"db.*": 0.25, "db.orders": 3.0}, {"db.orders": 150}, Verdict.PASS),
        ({"db.*": 0.25, "db.orders": 3.0}, {"db.price": 20}, Verdict.REGRESSION),
        ({"db.*": 0.05, "*": 0.5}, {"db.orders": 60}, Verdict.REGRESSION),
        ({"db.*": 0.5, "*": 0.05}, {"db.orders": 70}, Verdict.PASS),
        ({"*.orders": 0.05, "db.*": 0.5}, {"db.orders": 60}, Verdict.REGRESSION),
    ],
)
def test_a_pattern_limits_each_name_and_their_sum(limits, changes, verdict):
    outcome = Machine().compare([DATABASE], [DATABASE | changes], threshold=None, limits=limits)
    assert outcome.verdict is verdict


def test_the_new_span_that_takes_a_sum_over_its_limit_is_the_culprit():
    before = DATABASE | {"render": 50_000}
    outcome = Machine().compare([before], [before | {"db.price": 200}], limits={"db.*": 0.25})
    assert outcome.culprits[0].name == "db.price"


@pytest.mark.parametrize("pattern", ["fetch*", "*_user", "*_user (a.py)"])
def test_an_exact_pattern_covers_functions_beside_the_spans_that_it_fits(pattern):
    spans = {"fetch.all_user": 100}
    before, after = {"f (a.py)": 1}, {"f (a.py)": 1, "fetch_user (a.py)": 1}
    outcome = Machine().compare([spans, before], [spans, after], exact_count=[pattern])
    assert outcome.verdict is Verdict.REGRESSION
