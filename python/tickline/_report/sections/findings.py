"""The cards at the top of a page."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tickline._analysis.explain.diagnosis import Diagnosis, Evidence
from tickline._analysis.explain.hangs import Place
from tickline._analysis.explain.report import Explanation, spelt_saving, without_problems
from tickline._analysis.straggler import Straggler, is_far_behind
from tickline._model.lacks import lacks_of
from tickline._text.phrases import counted, listed, percent
from tickline._text.units import format_rounded


class Card(NamedTuple):
    title: str
    figure: str
    message: str
    advice: str = ""
    is_problem: bool = False
    saving: str = ""
    evidence: Sequence[Evidence] = ()
    step: int | None = None
    rank: int | None = None


class Findings(NamedTuple):
    overview: str = ""
    verdict: str = ""  # if no card is a problem
    cards: Sequence[Card] = ()
    places: Sequence[str] = ()  # where the ranks of an unfinished job were


def findings_of(explanation: Explanation, slowest: Straggler | None, ranks: int) -> Findings:
    """`slowest` is the slowest of the `ranks` that could be compared."""
    found = explanation._diagnoses
    cards = list(map(_card, found))
    is_healthy = explanation._overview and not any(card.is_problem for card in cards)
    verdict = without_problems(explanation.notes) if is_healthy else ""
    if ranks > 1 and not any(x.code in ("straggler", "imbalance", "hang") for x in found):
        cards.append(_without_straggler(slowest, ranks, lacks_of(explanation.notes).ranks))
    return Findings(explanation._overview, verdict, cards, list(map(_place, explanation.places)))


def _card(found: Diagnosis) -> Card:
    return Card(
        found.code.replace("_", " ").capitalize() + (f" in {found.phase}" if found.phase else ""),
        found.figure,
        found.message,
        found.advice,
        found.is_problem,
        spelt_saving(found),
        found.evidence,
        found.step,
        found.rank,
    )


def _place(place: Place) -> str:
    return f"Rank {listed(place.ranks)}, for {format_rounded(place.for_ns)} or more: {place}"


def _without_straggler(slowest: Straggler | None, ranks: int, is_partial: bool) -> Card:
    """What to say of the ranks when `explain` blames none of them."""
    whom = f"the {counted(ranks, 'rank')}" + (" that were read" if is_partial else "")
    caveat = "Others may be missing, so the job's straggler is not known." if is_partial else ""
    if slowest is None:
        message = f"There is no straggler among {whom}: all spent as long outside collectives."
        return Card("Ranks", "Even", message, caveat)
    share = percent(slowest.excess_ns, slowest.outside_collectives_ns - slowest.excess_ns)
    headline, verdict = "Even", f"There is no straggler among {whom}."
    if is_far_behind(slowest):
        headline, verdict = "Uneven", f"None of {whom} was shown to lag consistently."
    message = (
        f"{verdict} The slowest is rank {slowest.rank}, which spent "
        f"{format_rounded(slowest.excess_ns)} ({share}) longer outside collectives than the "
        "others' median."
    )
    return Card("Ranks", headline, message, caveat)
