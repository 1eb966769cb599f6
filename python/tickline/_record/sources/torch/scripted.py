"""Makes TorchScript compile torch's `record_function` wherever it meets ours.

Scripted code then needs no tickline, so it can be saved and run elsewhere. Its scopes reach a
profile as those of any other library do.
"""

from tickline import _recorder
from tickline._record.import_hooks import imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _ScriptName:
    """TorchScript asks a class for `_jit_override_qualname`, and looks for that compiled class."""

    def __get__(self, scope: object, kind: type) -> str:
        # A subclass has code of its own, which torch's class would leave out.
        if kind is not _recorder.record_function or not (torch := imported("torch")):
            raise AttributeError("_jit_override_qualname")
        try:
            return _compile_torchs_class(torch)
        except Exception as error:
            # This torch has no TorchScript. Whoever asked may only be listing attributes.
            raise AttributeError("_jit_override_qualname") from error


def set_up() -> None:
    _recorder.add_scope_attribute("_jit_override_qualname", _ScriptName())
    # A scope that is passed to scripted code, or kept by a module, must have each field of torch's.
    _recorder.add_scope_attribute("record", None)
    _recorder.add_scope_attribute("run_callbacks_on_exit", True)


def _compile_torchs_class(torch: "Any") -> str:
    # patch_torch() replaces the name in torch.profiler, and leaves this one.
    theirs = torch.autograd.profiler.record_function
    resolve = torch._jit_internal.createResolutionCallbackForClassMethods(theirs)
    name: str = torch._jit_internal._qualified_name(theirs)
    torch.jit._recursive._compile_and_register_class(theirs, resolve, name)
    # Its private fields differ between releases.
    for field, value in vars(theirs("")).items():
        if not hasattr(_recorder.record_function, field):
            _recorder.add_scope_attribute(field, value)
    return name
