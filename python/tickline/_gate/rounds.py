"""Runs the sides in turn until the answer is clear or the time is up."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from tickline._analysis.diff.totals import Totals
from tickline._gate.checks import Checker, Verdict
from tickline._gate.command import Command
from tickline._gate.comparability import check_side, losses
from tickline._gate.culprits import is_settled
from tickline._gate.intervals import LEAST_ROUNDS, fewest_rounds
from tickline._gate.outcome import Outcome, judge, over_limit
from tickline._gate.rules import DEFAULT_MAX_TIME, Rules
from tickline._gate.runs import CannotCompareError, Run, Side
from tickline._model.notes import Note, make_note
from tickline._record.machine import this_machine

# A saved side can never run again, so it gets enough rounds for a narrow interval.
_SAVED_ROUNDS = 20
_MOST_TRACED_ROUNDS = 15
# Two rounds run the sides in both orders, and are the fewest that show whether a count varies.
_BOTH_ORDERS = 2
# A run is taken to hang once it outlasts max_time by the grace. Without a max_time, it must also
# outlast the slowest run so far many times over, and the very first run has an hour.
_GRACE_NS = 30 * 10**9
_HANG_FACTOR = 20
_FIRST_RUN_NS = 3600 * 10**9


class Rounds:
    """`on_round` is told the rounds so far, the nanoseconds that they took, and those allowed."""

    def __init__(
        self,
        sources: Sequence[Command | Side],
        rules: Rules,
        on_round: Callable[[int, int, int], None] = lambda rounds, spent, allowed: None,
        clock: Callable[[], int] = time.monotonic_ns,
    ) -> None:
        self.sides: list[Side] = []
        self._live: list[tuple[Command, Side]] = []
        for source in sources:
            if isinstance(source, Side):
                self.sides.append(source)
            else:
                self.sides.append(Side(str(source), this_machine(), is_live=True))
                self._live.append((source, self.sides[-1]))
        self._rules, self._on_round, self._clock = rules, on_round, clock
        self._began = clock()
        self._last_round_ns = 0
        self._timed = self._traced = 0
        self._slowest_ns = max(
            (run.whole["extent_ns"] for side in self.sides for run in side.timed), default=0
        )

    def compare(self) -> Outcome:
        baseline, candidate = self.sides
        if not self._live:
            return judge(baseline, candidate, self._rules)
        self._start()
        if Checker(baseline, candidate, self._rules).needs_calls() and self._can_trace():
            for _ in range(_BOTH_ORDERS):
                self._traced_round(must_be_whole=True)
        while self._in_doubt(outcome := self._judge(blame=False)) and self._may_time_more():
            self._timed_round()
        if over_limit(outcome.checks) and self._can_trace():
            self._find_culprit()
        outcome = self._judge(blame=True)
        if outcome.verdict is Verdict.INCONCLUSIVE and self._in_doubt(outcome):
            return replace(outcome, notes=[*outcome.notes, make_note("out_of_time")])
        return outcome

    def side_to_save(self) -> Side:
        """The last side, with as many rounds as a baseline should have and the time allows."""
        side = self.sides[-1]
        self._live = [(command, each) for command, each in self._live if each is side]
        if self._live and not self._timed:
            self._start()
        check_side("side to save", side, self._rules)
        wanted = _SAVED_ROUNDS if self._rules.gates_time else _BOTH_ORDERS
        while self._live and self._timed < wanted and self._may_time_more():
            self._timed_round()
        while self._live and self._rules.calls != "none" and self._traced < LEAST_ROUNDS:
            self._traced_round(must_be_whole=True)
            if not self._has_time(self._traced < _BOTH_ORDERS):
                break
        check_side("side to save", side, self._rules)
        return side

    def _judge(self, *, blame: bool) -> Outcome:
        baseline, candidate = self.sides
        return judge(baseline, candidate, self._rules, blame=blame)

    def _start(self) -> None:
        """The first run of each side fills the file cache and writes bytecode, so is not kept."""
        for command, _ in self._live:
            self._run(command, "none")
        self._timed_round()

    def _in_doubt(self, outcome: Outcome) -> bool:
        if self._timed < _BOTH_ORDERS:
            return True
        if outcome.verdict is not Verdict.INCONCLUSIVE:
            return False
        # More rounds cannot help if a count varies, or if a saved side has only one run.
        if any(note.code == "single_run" for note in outcome.notes):
            return False
        return any(c.estimate and c.verdict is Verdict.INCONCLUSIVE for c in outcome.checks)

    def _can_trace(self) -> bool:
        return self._rules.calls != "none" and all(s.is_live or s.traced for s in self.sides)

    def _find_culprit(self) -> None:
        """Runs one traced round even when the time is up, so that some function is named."""
        while self._traced < _MOST_TRACED_ROUNDS:
            self._traced_round(must_be_whole=False)
            if not self._has_time(self._traced < LEAST_ROUNDS):
                return
            culprits = self._judge(blame=True).culprits
            if self._traced >= _BOTH_ORDERS and is_settled(culprits, self._traced):
                return

    def _may_time_more(self) -> bool:
        return self._has_time(self._timed < fewest_rounds(1 - self._rules.confidence))

    def _has_time(self, is_needed: bool = False) -> bool:
        """The default limit gives way to a round that `is_needed` for an answer."""
        if is_needed and self._rules.max_time is None:
            return True
        return self._clock() - self._began + self._last_round_ns <= self._max_time

    @property
    def _max_time(self) -> int:
        return self._rules.max_time or DEFAULT_MAX_TIME

    def _run(self, command: Command, calls: str) -> tuple[Totals, int]:
        patience = self._max_time + _GRACE_NS
        if self._rules.max_time is None:
            patience = max(patience, _HANG_FACTOR * self._slowest_ns or _FIRST_RUN_NS)
        totals, wall_ns = command.run(calls, self._rules, patience)
        self._slowest_ns = max(self._slowest_ns, wall_ns)
        return totals, wall_ns

    def _timed_round(self) -> None:
        began = self._clock()
        for command, side in self._in_turn(self._timed):
            side.add(*self._run(command, "none"), self._rules.scopes)
        self._timed += 1
        self._end_round(began)

    def _traced_round(self, *, must_be_whole: bool) -> None:
        began = self._clock()
        for command, side in self._in_turn(self._traced):
            totals, wall_ns = self._run(command, self._rules.calls)
            side.traced.append(Run.of(totals, wall_ns))
            for note in losses(totals.notes, self._rules.allow):
                incomplete = make_note("culprits_incomplete", command=command, loss=note)
                if must_be_whole:
                    raise CannotCompareError(Note(note.code, 1, f"{incomplete}; try --calls none"))
                side.note([incomplete])
        self._traced += 1
        self._end_round(began)

    def _in_turn(self, done: int) -> list[tuple[Command, Side]]:
        """Every other round runs the sides in the opposite order, so that drift cancels."""
        return self._live[::-1] if done % 2 else self._live

    def _end_round(self, began: int) -> None:
        now = self._clock()
        self._last_round_ns = now - began
        spent = now - self._began
        rounds_left = fewest_rounds(1 - self._rules.confidence) - self._timed
        needed = spent + max(rounds_left, 1) * self._last_round_ns
        allowed = self._rules.max_time or max(DEFAULT_MAX_TIME, needed)
        self._on_round(self._timed + self._traced, spent, allowed)
