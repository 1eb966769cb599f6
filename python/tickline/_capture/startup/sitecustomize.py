"""Run by each Python subprocess of a `profile(children="all")`, through PYTHONPATH.

That may be any version of Python, with or without tickline, so this must never fail.
"""

import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]

    # The environment's own sitecustomize, which this one hides, still gets its turn.
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
        _join_parent()


def _join_parent() -> None:
    try:
        from tickline._capture.family import join

        join(os.environ["TICKLINE_PARENT"])
    except Exception:
        pass  # the parent reports the children that did not record


_start()
