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

    # Run the environment's own sitecustomize, which this one shadows. If there is none, the
    # ImportError tells `site` so, and no module of this name is left behind.
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", ours)
        options, parent = os.environ.pop("TICKLINE_RUN", None), os.environ.get("TICKLINE_PARENT")
        if (options or parent) and sys.version_info >= (3, 11) and _is_main_interpreter():
            _record(options, parent or "")


def _is_main_interpreter() -> bool:
    import _signal  # type: ignore[import-not-found]

    try:
        _signal.set_wakeup_fd(_signal.set_wakeup_fd(-1))
    except ValueError:
        return False
    return True


def _record(options: "str | None", parent: str) -> None:
    path, loaded, finders = sys.path[:], set(sys.modules), dict(sys.path_importer_cache)
    # PYTHONPATH comes before the standard library, and may hold a module of the same name. It
    # must stay ahead of site-packages, which can lie in that library's folder.
    standard = os.path.dirname(os.__file__)
    sys.path.sort(key=lambda entry: entry not in (standard, os.path.join(standard, "lib-dynload")))
    try:
        # Import these two now, while the program's own modules cannot shadow what they import.
        from tickline._record.processes import ended_children  # noqa: F401
        from tickline._record.processes import following_parent as following  # noqa: F401
        from tickline._record.processes.hidden_modules import hide_modules
        from tickline._record.processes.process_tree import join

        if options:
            from tickline._cli.run.recording import start

            start(options)
        else:
            join(parent)
        sys.path[:] = path
        hide_modules(set(sys.modules) - loaded)
    except Exception:
        for name in set(sys.modules) - loaded:
            del sys.modules[name]
        if options:  # for a subprocess, the parent notes that it did not record
            raise
    finally:
        sys.path[:] = path
        sys.path_importer_cache.clear()
        sys.path_importer_cache.update(finders)


_start()
