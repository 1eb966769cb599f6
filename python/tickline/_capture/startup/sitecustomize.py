"""Run through PYTHONPATH by the program of `tickline run`, and by each Python subprocess of a
`profile(children="all")`.

That may be any version of Python, with or without tickline, so this must never fail.
"""

import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    sys.path_importer_cache.pop(here, None)

    # The environment's own sitecustomize, which this one hides, still gets its turn. If there is
    # none, the error tells `site` so, and leaves no such module behind.
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", ours)
        order, parent = os.environ.pop("TICKLINE_RUN", None), os.environ.get("TICKLINE_PARENT")
        if (order or parent) and sys.version_info >= (3, 11) and _is_main_interpreter():
            _record(order, parent or "")


def _is_main_interpreter() -> bool:
    import _signal  # type: ignore[import-not-found]

    try:
        _signal.set_wakeup_fd(_signal.set_wakeup_fd(-1))
    except ValueError:
        return False
    return True


def _record(order: "str | None", parent: str) -> None:
    path, loaded, finders = sys.path[:], set(sys.modules), dict(sys.path_importer_cache)
    # PYTHONPATH comes before the standard library, and may hold a module of the same name.
    sys.path.sort(key=lambda entry: not entry.startswith(os.path.dirname(os.__file__)))
    try:
        # These two are loaded now, while their imports cannot meet the program's modules.
        from tickline._capture import ended_children, following  # noqa: F401
        from tickline._capture.family import join
        from tickline._capture.own_imports import hide_modules

        if order:
            from tickline._cli.run_recording import start

            start(order)
        else:
            join(parent)
        sys.path[:] = path
        hide_modules(set(sys.modules) - loaded)
    except Exception:
        for name in set(sys.modules) - loaded:
            del sys.modules[name]
        if order:  # else the parent notes the children that did not record
            raise
    finally:
        sys.path[:] = path
        sys.path_importer_cache.clear()
        sys.path_importer_cache.update(finders)


_start()
