"""What recording one Python call, or one of torch's operators, costs on this machine."""

import functools
import sys

from tickline._recorder import monotonic_ns

# Costs are in empty calls, as benchmarks/budget.py measures them in real programs.
_EMPTY_CALLS = 4
# Under a budget a call is also timed, and the calls that are left are the rare ones, which miss the
# caches and bear the cost of naming and muting functions.
_BUDGETED_EMPTY_CALLS = 11
_HOOK_EMPTY_CALLS = 0 if sys.version_info >= (3, 12) else 4.5  # which muting cannot avoid
_HOOKED_STEP_EMPTY_CALLS = 1  # on Python 3.11, for a line or a call of C code
# An operator of a real model, such as benchmarks/host_bound_model.py, which evicts the caches.
_OPERATOR_EMPTY_CALLS, _OPERATOR_WITH_INPUTS_EMPTY_CALLS = 16, 28
_CALLS, _ROUNDS = 300, 3


def _empty() -> None:
    pass


@functools.cache
def _empty_call_ns() -> float:
    def time_calls() -> int:
        began = monotonic_ns()
        for _ in range(_CALLS):
            _empty()
        return monotonic_ns() - began

    return min(time_calls() for _ in range(_ROUNDS)) / _CALLS


def avoidable_call_ns() -> float:
    """What muting a function saves on each of its calls."""
    return _BUDGETED_EMPTY_CALLS * _empty_call_ns()


def hook_costs_ns() -> tuple[float, float]:
    """What Python 3.11's hook adds to a call of Python code, and to a line or a call of C code."""
    return _HOOK_EMPTY_CALLS * _empty_call_ns(), _HOOKED_STEP_EMPTY_CALLS * _empty_call_ns()


def whole_call_ns() -> float:
    return (_EMPTY_CALLS + _HOOK_EMPTY_CALLS) * _empty_call_ns()


def operator_ns(*, with_inputs: bool) -> float:
    calls = _OPERATOR_WITH_INPUTS_EMPTY_CALLS if with_inputs else _OPERATOR_EMPTY_CALLS
    return calls * _empty_call_ns()
