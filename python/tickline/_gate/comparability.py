"""Whether two sides can be compared at all."""

from collections.abc import Collection, Iterable, Iterator

from tickline._gate.machine import differences
from tickline._gate.rules import Rules
from tickline._gate.runs import CannotCompareError, Side
from tickline._model.note_catalog import entry_for
from tickline._model.notes import Note, make_note

# A program that marks nothing and ends this soon has only defined its functions.
_NOTHING_DONE_NS = 1_000_000
# These notes leave the total time whole, but say that some spans, or some bytes, went unseen.
SPANS_UNSEEN = ("unrecorded_children", "unrecorded_interpreters", "compiled_spans")
_BYTES_UNSEEN = ("unsized_copies",)


def losses(notes: Iterable[Note], allowed: Collection[str]) -> list[Note]:
    """The notes that stop the gate. `check_side` deals with `empty`, which is not always a loss."""
    return [n for n in notes if entry_for(n.code).is_loss and n.code not in (*allowed, "empty")]


def check_side(role: str, side: Side, rules: Rules) -> None:
    for note in losses(side.notes, rules.allow):
        raise _refusal(Note(note.code, 1, f"the {role} lost data: {note}"))
    blinding = SPANS_UNSEEN if rules.limits or rules.exact_patterns else ()
    for note in side.notes:
        if note.code in blinding or (rules.exact_bytes and note.code in _BYTES_UNSEEN):
            unseen = f"the rules cannot be checked on all of the {role}: {note}"
            refuse_unless_allowed(Note(note.code, 1, unseen), rules)
    for run in side.timed:
        if not run.names and run.whole.get("wall_ns", 0) < _NOTHING_DONE_NS:
            why = ", and ended at once" if "wall_ns" in run.whole else ""
            subject = f"the {role}, {side.source},"
            raise CannotCompareError(make_note("empty", subject=subject, why=why))


def check_pair(baseline: Side, candidate: Side, rules: Rules) -> Iterator[Note]:
    """Raise for anything that rules out a comparison. Yield notes on what only weakens it."""
    sides = {"baseline": baseline, "candidate": candidate}
    for role, side in sides.items():
        check_side(role, side, rules)
    if any(run.names for run in baseline.timed) and not all(r.names for r in candidate.timed):
        note = make_note("empty", subject="the candidate", why=", though the baseline has some")
        yield refuse_unless_allowed(note, rules)
    if rules.exact_bytes and baseline.has_allocations != candidate.has_allocations:
        yield refuse_unless_allowed(make_note("allocations_on_one_side"), rules)
    if rules.gates_time:
        yield from _timing_notes(baseline, candidate, rules)


def _timing_notes(baseline: Side, candidate: Side, rules: Rules) -> Iterator[Note]:
    if baseline.is_live and candidate.is_live:
        return
    if unlike := differences(baseline.machine, candidate.machine):
        note = make_note("other_machine", differences="; ".join(unlike))
        yield refuse_unless_allowed(note, rules)
    elif not {"cpu", "host"} & set(baseline.machine) & set(candidate.machine):
        yield make_note("machine_unknown")
    if baseline.timed_with_calls != candidate.timed_with_calls:
        yield refuse_unless_allowed(make_note("calls_on_one_side"), rules)
    elif baseline.timed_with_calls:
        yield make_note("calls_traced")
    if rules.drift is not None:
        return
    if any(len(side.timed) == 1 and not side.is_live for side in (baseline, candidate)):
        yield make_note("single_run")
    else:
        yield make_note("not_interleaved")


def refuse_unless_allowed(note: Note, rules: Rules) -> Note:
    if note.code not in rules.allow:
        raise _refusal(note)
    return note


def _refusal(note: Note) -> CannotCompareError:
    return CannotCompareError(Note(note.code, 1, f"{note}; to compare anyway, allow {note.code}"))
