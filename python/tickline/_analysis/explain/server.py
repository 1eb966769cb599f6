"""Explains a server by the time of its requests, and not by that of its processes."""

from __future__ import annotations

from collections.abc import Sequence

from tickline._analysis.explain.account import NO_ACCOUNT, Account
from tickline._analysis.explain.bar import least_cost
from tickline._analysis.explain.checks.servers.awaits_in_a_row import awaits_in_a_row
from tickline._analysis.explain.checks.servers.blocked_loop import blocked_loop
from tickline._analysis.explain.checks.servers.heaviest import heaviest_line
from tickline._analysis.explain.checks.servers.repeated_calls import repeated_calls, repeated_set_up
from tickline._analysis.explain.checks.servers.slow_requests import slow_requests
from tickline._analysis.explain.diagnosis import Diagnosis
from tickline._analysis.explain.lines import lines_in
from tickline._analysis.requests.lines import lines_of_requests
from tickline._analysis.requests.units import Requests, percentile
from tickline._text.phrases import counted
from tickline._text.units import format_rounded

# Of two that name one line, the earlier says more of its cause.
_CHECKS = (repeated_calls, repeated_set_up, slow_requests, awaits_in_a_row, blocked_loop)
# These follow from how many requests the clients sent at once, and from the work of each.
_OF_THE_LOAD = ("gil_contention", "too_few_cores", "queue_backlog")
_MOST_PROBLEMS = 5
_IN_WORKERS = "Run the server with more worker processes. More threads would not help."
_OF_GREENLETS = (
    " Greenlets served them at once, so their time cannot be split by line. Record them one at a "
    "time, or see `table --by line` for where the threads ran."
)


def overview_of(requests: Requests) -> str:
    served = f"{counted(len(requests), 'request')} on {counted(len(requests.routes), 'route')}"
    median, tail = (format_rounded(percentile(requests.duration, x)) for x in (50, 99))
    if requests.run.lacks.usual_stretches:
        slowest = format_rounded(int(requests.duration.max()))
        return f"The stretches that were kept have {served}. The slowest took {slowest}."
    return (
        f"The server answered {served}, with a median of {median} and a 99th percentile of {tail}."
    ) + _OF_GREENLETS * bool(requests.turns.shared_threads)


def account_of_requests(requests: Requests) -> Account:
    turns, waits, steady = requests.turns, requests.waits, requests.is_steady
    if not (count := int(steady.sum())):
        return NO_ACCOUNT
    parts = {
        "loop": waits.held_up_ns * turns.is_on_loop,
        "thread": waits.held_up_ns * ~turns.is_on_loop,
    }
    parts["awaiting"] = waits.awaiting_ns
    times = {name: int(turns.sum_by_request(x)[steady].sum()) // count for name, x in parts.items()}
    whole = int(requests.duration[steady].sum())
    phases = {"running": whole // count - sum(times.values()), **times}
    lines = lines_of_requests(requests, steady)
    phases = {name: time for name, time in phases.items() if time}
    return Account(phases, lines, whole, "the requests' time", phases_of="A request's time")


def diagnose(
    requests: Requests, account: Account, of_process: Sequence[Diagnosis]
) -> list[Diagnosis]:
    """In order. `of_process` is what the checks of any program have found."""
    if not requests.is_steady.any():
        return []
    found: list[Diagnosis] = []
    for check in _CHECKS:
        for diagnosis in check(requests):
            cause = next((x for x in found if _share_a_line(x, diagnosis)), None)
            if not cause:
                found.append(diagnosis)
            elif diagnosis.code == "event_loop_blocked":
                cost = max(cause.cost_ns, diagnosis.cost_ns)
                found[found.index(cause)] = cause._replace(cost_ns=cost)
                found.append(diagnosis._replace(cost_ns=cost))

    # Their costs are the process's time, in which several requests may be in progress.
    run, at_once = requests.run, account.whole_ns / max(requests.in_progress.length, 1)
    found += [
        x._replace(
            cost_ns=int(x.cost_ns * at_once),
            advice=_IN_WORKERS if x.code == "gil_contention" else x.advice,
            remedy=None,
            saving_ns=None,
            lines=x.lines or lines_in(run, x.names),
        )
        for x in of_process
        if x.cost_ns >= least_cost(run, in_kernels=x.in_kernels) and x.code != "queue_starved"
    ]
    found.sort(key=lambda x: (x.code in _OF_THE_LOAD, -x.cost_ns))
    del found[_MOST_PROBLEMS:]
    for heaviest in heaviest_line(requests, account.lines):
        found.insert(_place_of(heaviest, found), heaviest)
    return found


def _share_a_line(first: Diagnosis, second: Diagnosis) -> bool:
    places = (
        {(x.file, x.line) for x in each.lines[:count]} for each, count in ((first, 1), (second, 3))
    )
    return first.route == second.route and bool(set.intersection(*places))


def _place_of(heaviest: Diagnosis, found: Sequence[Diagnosis]) -> int:
    """One slow query has no pattern to be known by, so its line may come before lesser problems."""
    line = heaviest.lines[0].file, heaviest.lines[0].line
    own = [x for x in found if x.code not in _OF_THE_LOAD]
    if any(line == (x.file, x.line) for each in own for x in each.lines[:3]):
        return len(own)
    return sum(2 * x.cost_ns > heaviest.cost_ns for x in own)
