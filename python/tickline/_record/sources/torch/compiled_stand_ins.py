"""What torch.compile traces in place of our annotations."""

import contextlib
from typing import Any

import torch
from torch._dynamo.guards import GuardBuilder
from torch._dynamo.variables.ctx_manager import NullContextVariable
from torch._dynamo.variables.user_defined import UserDefinedClassVariable

from tickline import _recorder
from tickline._record import annotations
from tickline._record.sources.torch import compiled
from tickline._record.sources.torch.versions import (
    represent_when_compiling,
    substitute_when_compiling,
    wrap_when_compiling,
)


def _note_hidden() -> bool:
    compiled.hides_spans = True
    return True


def _no_span(*args: Any, **kwargs: Any) -> contextlib.nullcontext[None]:
    _note_hidden()
    return contextlib.nullcontext()


def _no_mark(*args: Any, **kwargs: Any) -> None:
    _note_hidden()


class _Scope(NullContextVariable):  # type: ignore[misc]
    """A scope that does nothing, and is still an instance of `record_function`."""

    def python_type(self) -> type:
        return _recorder.record_function


class _ScopeClass(UserDefinedClassVariable):  # type: ignore[misc]
    """`record_function` stays a class, for `isinstance` and for annotations."""

    def call_function(self, *call: Any, **keywords: Any) -> Any:
        _note_hidden()
        return _Scope()


def _wrap_span_object(builder: Any, span: object) -> Any:
    """For a span made outside the compiled code, as a decorator's is."""
    _note_hidden()
    builder.install_guards(GuardBuilder.TYPE_MATCH)
    kind = _Scope if isinstance(span, _recorder.record_function) else NullContextVariable
    return kind(source=builder.source)


def register() -> None:
    # Run it while compiling, and not at run time.
    torch.compiler.assume_constant_result(_note_hidden)
    for original, stand_in in (
        (_recorder.span, _no_span),
        (annotations.memcpy, _no_span),
        (_recorder.instant, _no_mark),
        (_recorder.counter, _no_mark),
    ):
        substitute_when_compiling(torch, original, stand_in)
    scope = _recorder.record_function
    represent_when_compiling(torch, scope, lambda source: _ScopeClass(scope, source=source))
    for kind in (_recorder.Span, scope):
        wrap_when_compiling(torch, kind, _wrap_span_object)
