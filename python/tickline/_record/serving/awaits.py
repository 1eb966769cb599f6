"""Names the place at which a request's task awaits. This runs once for each distinct place."""

from __future__ import annotations

import dis
from inspect import CO_ASYNC_GENERATOR
from types import CodeType
from typing import NamedTuple

from tickline._model.requests import EVERYTHING, AwaitFrame, AwaitPlace
from tickline._record.guard import Guard
from tickline._recorder import own_file_of

_Position = tuple[int, int]  # a line and a column
_GUARD = Guard("the lines at which some requests awaited are missing")


def name_of_await(frames: list[tuple[CodeType, int]], callee: CodeType | None) -> str:
    """Each frame has its code and the offset of its instruction."""
    place = AwaitPlace((), callee.co_qualname if callee else "")
    with _GUARD:
        place = place._replace(frames=tuple(_frame_of(*frame) for frame in frames))
    return str(place)


def _frame_of(code: CodeType, offset: int) -> AwaitFrame:
    line = next((x for start, end, x in code.co_lines() if x and start <= offset < end), 0)
    file = own_file_of(code).decode(errors="replace")
    return AwaitFrame(code.co_qualname, file, line, code.co_firstlineno, needs_of(code, offset))


def needs_of(code: CodeType, offset: int) -> int:
    """The line of the latest `await` that the one at this offset has to follow, or 0 if none.

    It follows one whose result it uses, or whose result decides whether it is reached. An
    `async with`, and any await in a generator, an `async for` or a `while` loop, is taken to follow
    everything.
    """
    instructions = [x for x in dis.get_instructions(code) if x.positions and x.positions.lineno]
    starts = [x for x in instructions if x.offset <= offset and x.opname.startswith("GET_A")]
    wanted = starts[-1] if starts else None
    if code.co_flags & CO_ASYNC_GENERATOR or not wanted or not _is_await(wanted):
        return EVERYTHING
    loop = _loop_around(instructions, wanted)
    if loop and loop[0].opname != "FOR_ITER":
        return EVERYTHING
    flow, needs = _Flow(), 0
    # A second round through a loop finds what one pass of it hands on to the next.
    first_round = (x for x in instructions if x.offset <= (loop or [wanted])[-1].offset)
    for instruction in [*first_round, *loop]:
        if _is_await(instruction):
            inputs = flow.awaited(instruction)
            needs = max(needs, inputs) if instruction is wanted else needs
        else:
            flow.follow(instruction)
    return needs


def _is_await(instruction: dis.Instruction) -> bool:
    return instruction.opname == "GET_AWAITABLE" and not instruction.arg


def _loop_around(
    instructions: list[dis.Instruction], inner: dis.Instruction
) -> list[dis.Instruction]:
    """The instructions of the outermost loop that holds `inner`."""
    jumps = (x for x in instructions if "BACKWARD" in x.opname and "INTERRUPT" not in x.opname)
    loops = [(x.argval, x.offset) for x in jumps if x.argval <= inner.offset <= x.offset]
    first, last = min(loops, key=lambda x: (x[0], -x[1]), default=(0, -1))
    return [x for x in instructions if first <= x.offset <= last and x.opname != "EXTENDED_ARG"]


class _Value(NamedTuple):
    start: _Position
    needs: int  # the line of the latest await that it depends on
    variable: str = ""


class _Flow:
    """Follows awaited results through a function's variables, in the order of its bytecode."""

    def __init__(self) -> None:
        self._variables: dict[str, int] = {}  # the latest await that each depends on
        self._iterated: dict[int, int] = {}  # likewise for each `for` loop, by its offset
        self._values: list[_Value] = []  # of the current statement
        self._branched_on = 0
        self._statement_has_ended = False

    def awaited(self, instruction: dis.Instruction) -> int:
        """Returns the latest await that this one depends on."""
        start = _start_of(instruction)
        inputs = self._latest_from(start)
        self._values.append(_Value(start, start[0]))
        return max(inputs, self._branched_on)

    def follow(self, instruction: dis.Instruction) -> None:
        name, names, start = instruction.opname, instruction.argval, _start_of(instruction)
        names = names if type(names) is tuple else (names,)
        latest = self._latest_from((0, 0))
        if name == "FOR_ITER":
            self._values = [_Value(start, self._iterated.setdefault(instruction.offset, latest))]
        if name.startswith(("STORE_FAST", "STORE_DEREF")):
            stored = names[:1] if "LOAD" in name else names
            self._variables |= dict.fromkeys(stored, latest)
            names = names[len(stored) :]
        elif name in ("STORE_ATTR", "STORE_SUBSCR", "POP_TOP"):
            self._change_first_variable()
        if "JUMP" in name and "IF" in name:
            self._branched_on = max(self._branched_on, latest)
        if name.startswith(("STORE", "POP_", "RETURN")):
            self._statement_has_ended = True
        if "LOAD" in name and self._statement_has_ended:
            self._values, self._statement_has_ended = [], False
        if "LOAD_FAST" in name or name in ("LOAD_DEREF", "LOAD_CLOSURE"):
            self._values += [_Value(start, self._variables.get(x, 0), x) for x in names]

    def _change_first_variable(self) -> None:
        """As `a` is changed by `a.append(b)` or by `a["key"] = b`."""
        if variables := [x for x in self._values if x.variable]:
            first = min(variables, key=lambda x: x.start)
            self._variables[first.variable] = self._latest_from(first.start)

    def _latest_from(self, start: _Position) -> int:
        return max((x.needs for x in self._values if x.start >= start), default=0)


def _start_of(instruction: dis.Instruction) -> _Position:
    assert instruction.positions
    return instruction.positions.lineno or 0, instruction.positions.col_offset or 0
