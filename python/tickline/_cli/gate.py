"""`tickline gate`"""

from __future__ import annotations

import argparse
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

from tickline._cli.printing import show, show_json, tell, tell_notes
from tickline._cli.progress import ProgressBar
from tickline._gate.baseline import write_baseline
from tickline._gate.checks import Verdict
from tickline._gate.outcome import Outcome
from tickline._gate.rendering import as_markdown, as_text
from tickline._gate.rounds import Rounds
from tickline._gate.rules import PARSERS, TABLE, Rules, project_rules
from tickline._gate.runs import CannotCompareError, Side
from tickline._gate.sides import are_alike, source_of
from tickline._gate.worktree import Worktree, checked_out
from tickline._io.output import check_writable
from tickline._model.errors import ArgumentError, ReadError
from tickline._model.notes import make_note
from tickline._text.terminal import width_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 pass, 1 regression, 2 cannot compare, 3 inconclusive."
    add = parser.add_argument_group(
        "sides",
        "A SIDE is a script and its arguments in one quoted string, saved traces, "
        "or a file from --save.",
    ).add_argument
    add("--baseline", metavar="SIDE", help="before the change")
    add("--candidate", metavar="SIDE", help="after the change")
    add("--against", metavar="REF", help="take the baseline from this git revision")
    add("--save", metavar="FILE", help="write the only side, or a candidate that passes")

    add = parser.add_argument_group("rules", f"These add to or override {TABLE}.").add_argument
    add("--threshold", metavar="SHARE", help="how much slower the total may be, or off (10%%)")
    add("--limit", action="append", metavar="NAME[=SHARE]", help="gate a span's time too")
    add("--exact-count", action="append", metavar="NAME", help="its calls may not rise at all")
    add("--exact-bytes", action="append", metavar="NAME", help="nor its bytes copied or allocated")
    add("--floor", metavar="TIME", help="a smaller increase is never a regression (0s)")
    add("--max-time", metavar="TIME", help="start no round that would end later")
    add("--confidence", metavar="SHARE", help="over all looks and names together (95%%)")
    add("--drift", metavar="SHARE", help="how much saved times of the same code may differ")
    add("--calls", metavar="none|own|all", help="the calls traced to find a culprit (own)")
    add("--allow", action="append", metavar="CODE", help="compare in spite of this note")

    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--markdown", action="store_true", help="print Markdown, for a pull request")


def execute(arguments: argparse.Namespace) -> int:
    rules = _rules_of(arguments)
    texts = _sides_of(arguments)
    if arguments.save:
        check_writable(arguments.save)
    # Turn SIGTERM into an exception, so that a cancelled job removes its worktree and ends its
    # programs.
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        outcome = _measure(arguments, texts, rules)
    except CannotCompareError as error:
        _print(arguments, Outcome.refusal(error.note))
        raise
    except ReadError as error:
        _print(arguments, Outcome.refusal(make_note("unreadable", error=error)))
        raise
    finally:
        signal.signal(signal.SIGTERM, previous)
    if outcome is None:
        return 0
    _print(arguments, outcome)
    return outcome.verdict.value


def _measure(arguments: argparse.Namespace, texts: list[str], rules: Rules) -> Outcome | None:
    with ExitStack() as stack:
        worktree = None
        if arguments.against is not None:
            worktree = stack.enter_context(checked_out(arguments.against))
        sources = [source_of(texts[0], rules, worktree), *(source_of(x, rules) for x in texts[1:])]
        bar = stack.enter_context(ProgressBar())
        rounds = Rounds(sources, rules, lambda done, *times: bar.update(f"Round {done}", *times))
        if len(sources) < 2:
            outcome = None
        elif worktree and worktree.is_unchanged and are_alike(texts):
            outcome = _against_itself(rounds, worktree)
        else:
            outcome = rounds.compare()
        if arguments.save and outcome and outcome.verdict is not Verdict.PASS:
            tell(f"{arguments.save} is not written, as the candidate did not pass")
        elif arguments.save:
            _save(rounds.side_to_save(), arguments.save)
        return outcome


def _against_itself(rounds: Rounds, worktree: Worktree) -> Outcome:
    """Only untracked files can differ. If they cause no regression, that proves nothing."""
    if worktree.has_untracked_files and (outcome := rounds.compare()).verdict is Verdict.REGRESSION:
        return outcome
    raise CannotCompareError(make_note("same_commit", revision=worktree.revision))


def _save(side: Side, path: str) -> None:
    write_baseline(side, path)
    tell(f"Saved {len(side.timed):,} timed and {len(side.traced):,} traced runs to {path}")
    tell_notes(side.notes)


def _sides_of(arguments: argparse.Namespace) -> list[str]:
    texts = [text for text in (arguments.baseline, arguments.candidate) if text is not None]
    if arguments.against is not None and arguments.baseline is None:
        texts *= 2  # the same command, at the two revisions
    if len(texts) < (1 if arguments.save else 2):
        raise ArgumentError(
            "give --candidate with --baseline, --against or --save (see tickline gate --help)"
        )
    return texts


def _rules_of(arguments: argparse.Namespace) -> Rules:
    flags = {key: getattr(arguments, key.replace("-", "_"), None) for key in PARSERS}
    flags["limits"] = dict(map(_split_limit, arguments.limit or ()))
    given = {key: value for key, value in flags.items() if value is not None}
    rules = project_rules(Path.cwd()).updated(given, _flag_of)
    if not (rules.gates_time or rules.exact_patterns):
        raise ArgumentError("the threshold is off and no name is gated, so nothing could fail")
    return rules


def _flag_of(key: str) -> str:
    return "--limit" if key == "limits" else f"--{key}"


def _split_limit(text: str) -> tuple[str, str | None]:
    name, equals, share = text.rpartition("=")
    return (name, share) if equals else (text, None)


def _print(arguments: argparse.Namespace, outcome: Outcome) -> None:
    try:
        if arguments.json:
            show_json(outcome.to_dict())
        elif arguments.markdown:
            show(as_markdown(outcome))
        elif outcome.verdict is not Verdict.CANNOT_COMPARE:
            show(as_text(outcome, width_of(sys.stdout)))
    except BrokenPipeError:
        # The reader has closed the pipe. The exit status must still be the verdict's.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
