"""Writes this Python's instructions as initialisers of tickline_opcode (csrc/sampler/layout.h)."""

import dis
import opcode
import sys
from pathlib import Path

_HIDDEN = {"INSTRUMENTED_LINE", "INSTRUMENTED_INSTRUCTION", "ENTER_EXECUTOR", "TRACE_RECORD"}
_CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX"}
# The specialised forms of those that may inline, which do.
_INLINING = ("_SUBSCR_GETITEM", "_ATTR_PROPERTY", "_GETATTRIBUTE_OVERRIDDEN")
_NAMES_BY_FLAG = {
    "ENDS_FLOW": {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"}
    | {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"},
    "EXTENDS": {"EXTENDED_ARG"},
    "UNPACKS": {"UNPACK_EX"},
    "CALLS": {*_CALLS, "PRECALL"},
    "PRECALLS": {"PRECALL"},
    "MAY_INLINE": {"BINARY_SUBSCR", "BINARY_OP", "LOAD_ATTR"},
    "LOADS_NAME": {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR", "LOAD_METHOD"},
    "NEUTRAL": {"PUSH_NULL", "NOP", "NOT_TAKEN", "POP_TOP", "PRECALL", "KW_NAMES", "EXTENDED_ARG"},
}
_FLAGGED_NAME_LOADS = (
    {"LOAD_GLOBAL", "LOAD_ATTR"} if sys.version_info >= (3, 12) else {"LOAD_GLOBAL"}
)
# After FOR_ITER or SEND, the iterator is this far down the value stack. Above it is the value
# that it produced and, from Python 3.15, an index.
_ITERATOR_DEPTH = 3 if sys.version_info >= (3, 15) else 2


def effect(name: str, argument: int, *, jump: bool = False) -> int:
    if name == "RETURN_GENERATOR":
        return 1  # the value that is sent when the generator starts, which older Pythons leave out
    number = dis.opmap[name]
    is_bare = sys.version_info < (3, 13) and number < dis.HAVE_ARGUMENT
    return dis.stack_effect(number, None if is_bare else argument, jump=jump)


def row(number: int) -> str:
    name = dis._all_opname[dis._deoptop(number)].removeprefix("INSTRUMENTED_")
    if name not in dis.opmap or dis._all_opname[number] in _HIDDEN:
        return "{0}"
    flags = ["KNOWN", *(flag for flag, names in _NAMES_BY_FLAG.items() if name in names)]
    if dis._all_opname[number].endswith(_INLINING):
        flags.append("INLINES")
    # The argument of END_ASYNC_FOR is an offset, but only for sys.monitoring.
    if dis.opmap[name] in dis.hasjrel and name != "END_ASYNC_FOR":
        flags += ["JUMPS", "NEUTRAL", *(["BACKWARD"] if "BACKWARD" in name else [])]
    entries = opcode._inline_cache_entries
    caches = entries[dis.opmap[name]] if isinstance(entries, list) else entries.get(name, 0)
    effects = ", ".join(str(effect(name, argument)) for argument in range(16))
    slope = (effect(name, 20) - effect(name, 4)) // 16
    on_jump = effect(name, 0, jump=True) - effect(name, 0)
    joined = " | ".join(f"TICKLINE_OP_{flag}" for flag in flags)
    shift = int(name in _FLAGGED_NAME_LOADS)
    iterator = _ITERATOR_DEPTH if name in {"FOR_ITER", "SEND"} else 0
    return f"{{{joined}, {caches}, {shift}, {iterator}, {{{effects}}}, {slope}, {on_jump}}}"


Path(sys.argv[1]).write_text("".join(f"{row(number)},\n" for number in range(256)))
