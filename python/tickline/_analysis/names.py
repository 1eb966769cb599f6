"""How labels become the rows of a summary, by torch.profiler's rules."""

from tickline import _kernels
from tickline._model.kinds import Kind
from tickline._model.trace import Label

STEP_PREFIX = "ProfilerStep#"
FOLDABLE_KINDS = (Kind.OPERATOR, Kind.SCOPE)

_BOOKKEEPING = frozenset(
    {
        "profiler::_record_function_enter",
        "profiler::_record_function_enter_new",
        "profiler::_record_function_exit",
        "aten::is_leaf",
        "aten::output_nr",
        "aten::_version",
    }
)


def is_bookkeeping(label: Label) -> bool:
    return label.name in _BOOKKEEPING and label.kind == Kind.OPERATOR


def row_name(label: Label) -> str:
    name = label.name
    if name.startswith(STEP_PREFIX):
        return "ProfilerStep*"
    return _kernels.demangle(name) if name.startswith("_Z") else name
