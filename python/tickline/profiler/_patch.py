"""For frameworks that construct torch's profiler themselves."""

from __future__ import annotations

from contextlib import AbstractContextManager, ExitStack

from tickline import profiler
from tickline._model.errors import StateError


def patch_torch() -> AbstractContextManager[object]:
    """Make the names in `torch.profiler` tickline's, from now on. This imports torch.

    Used in a `with` statement, it puts torch's back at the end of the block. Code that has already
    run `from torch.profiler import ...` keeps what it got then.
    """
    try:
        import torch.profiler
    except ImportError as error:
        raise StateError(f"patch_torch() needs torch, which cannot be imported: {error}") from error

    names = vars(torch.profiler)

    def restore(name: str, original: object) -> None:
        if names.get(name) is getattr(profiler, name):  # unless someone has replaced it since
            names[name] = original

    undo = ExitStack()
    # Replace only the names that this torch has, so that a framework's feature checks are not
    # fooled.
    for name in names.keys() & profiler.__all__:
        undo.callback(restore, name, names[name])
        names[name] = getattr(profiler, name)
    return undo
