"""Whether two sides can be compared at all."""

from collections.abc import Collection, Iterable, Iterator

from tickline._gate.machine import differences
from tickline._gate.rules import Rules
from tickline._gate.runs import CannotCompareError, Side
from tickline._model.notes import Note

# Notes that leave every count and time whole. Any other, even one added later, stops the gate:
# missing work looks just like a speed-up.
_HARMLESS = frozenset(
    """
    bad_args bad_counter bad_encoding bad_escape clipped_spans clock_skew compiled_spans
    culprits_incomplete damaged_arguments earlier_runs no_clock_anchor non_finite not_a_trace
    not_work other_phase rank_assumed replaced_itself size_from_launch steps_from_optimizer
    tasks_without_launch torch_profiler_used trailing_comma unmatched_end unmatched_ends
    unrecorded_children unrecorded_interpreters unsized_copies
    """.split()  # noqa: SIM905 (as a list, it would take a line a word)
)

# A program that marks nothing and ends this soon has only defined its functions.
_NOTHING_DONE_NS = 1_000_000


def losses(notes: Iterable[Note], allowed: Collection[str]) -> list[Note]:
    """`empty` is left to `check_side`, which can tell when it matters."""
    return [n for n in notes if n.code not in _HARMLESS and n.code not in (*allowed, "empty")]


def check_side(role: str, side: Side, rules: Rules) -> None:
    for note in losses(side.notes, rules.allow):
        raise CannotCompareError(
            note.code, f"the {role} lost data: {note}; to compare anyway, allow {note.code}"
        )
    for run in side.timed:
        if not run.names and run.whole.get("wall_ns", 0) < _NOTHING_DONE_NS:
            did = "recorded no spans and ended at once" if "wall_ns" in run.whole else "is empty"
            raise CannotCompareError("empty", f"the {role}, {side.source}, {did}")


def check_pair(baseline: Side, candidate: Side, rules: Rules) -> Iterator[Note]:
    """Raises what rules out a comparison, and yields what only weakens one."""
    sides = {"baseline": baseline, "candidate": candidate}
    for role, side in sides.items():
        check_side(role, side, rules)
    if any(run.names for run in baseline.timed) and not all(r.names for r in candidate.timed):
        message = "the baseline has spans, and the candidate recorded none"
        yield _unless_allowed("empty", message, rules)
    if rules.exact_bytes and baseline.has_allocations != candidate.has_allocations:
        message = "only one side recorded allocations, so only bytes copied can be compared"
        yield _unless_allowed("allocations_on_one_side", message, rules)
    if rules.gates_time:
        yield from _timing_notes(baseline, candidate, rules)


def _timing_notes(baseline: Side, candidate: Side, rules: Rules) -> Iterator[Note]:
    if baseline.is_live and candidate.is_live:
        return
    if unlike := differences(baseline.machine, candidate.machine):
        message = f"the times are from different machines ({'; '.join(unlike)})"
        yield _unless_allowed("other_machine", message, rules)
    elif not {"cpu", "host"} & set(baseline.machine) & set(candidate.machine):
        yield Note("machine_unknown", 1, "a side does not say which machine it was timed on")
    if baseline.timed_with_calls != candidate.timed_with_calls:
        message = "only one side traced Python calls, which slows it"
        yield _unless_allowed("calls_on_one_side", message, rules)
    elif baseline.timed_with_calls:
        yield Note("calls_traced", 1, "both sides traced Python calls, so more calls look slower")
    if rules.drift is not None:
        return
    if any(len(side.timed) == 1 and not side.is_live for side in (baseline, candidate)):
        message = (
            "one run does not show how much times vary: give several traces a side, state that "
            "with --drift, or gate only counts and bytes with --threshold off"
        )
        yield Note("single_run", 1, message)
    else:
        message = "the sides did not run in turn, so a change in the machine's speed counts too"
        yield Note("not_interleaved", 1, f"{message}; --drift allows for it")


def _unless_allowed(code: str, message: str, rules: Rules) -> Note:
    if code not in rules.allow:
        raise CannotCompareError(code, f"{message}; to compare anyway, allow {code}")
    return Note(code, 1, message)
