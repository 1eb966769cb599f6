"""One run of one side of `tickline gate`.

The gate starts it as `python -m tickline._cli.run.gate_side OPTIONS WORDS...`, where OPTIONS is
JSON from _gate/command.py. It imports little, because every round waits for that.
"""

import sys

# As in __main__.py: the current folder may hold modules that would hide the ones that we need.
if __name__ == "__main__" and not sys.flags.safe_path:
    del sys.path[0]

import atexit
import json
import os
from types import ModuleType
from typing import Any

from tickline import _recorder
from tickline._cli.run.program import Program
from tickline._model.errors import TicklineError

_MAX_BYTES = 1 << 28  # the gate holds a whole run in memory, at several times this


def main(given: dict[str, Any], words: list[str]) -> None:
    paths = given["paths"]
    if paths is not None:
        sys.path[:] = [paths.get(path, path) for path in sys.path]
    program = Program.module(words[1:]) if words[0] == "-m" else Program.script(words)
    pid, preloaded = os.getpid(), set(sys.modules)

    def report(began: int) -> None:
        wall_ns = _recorder.monotonic_ns() - began
        if os.getpid() == pid:
            modules = {} if paths is None else _files_of_modules(preloaded)
            with open(os.path.join(given["folder"], "report"), "w") as file:
                json.dump({"wall_ns": wall_ns, "modules": modules}, file)

    def timed(module: ModuleType) -> object:
        # It runs after the program's threads and exit handlers, and before the profile stops.
        atexit.register(report, _recorder.monotonic_ns())
        return program.start(module)

    options = {"calls": given["calls"], "profile_memory": given["memory"]}
    options |= {"capture_dir": given["folder"], "max_bytes": _MAX_BYTES}
    program._replace(start=timed).run(json.dumps(options))


def _files_of_modules(preloaded: set[str]) -> dict[str, str]:
    files = {
        # getattr would make a lazy module load.
        name: object.__getattribute__(module, "__dict__").get("__file__")
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and name not in preloaded
        and name.partition(".")[0] != "tickline"
    }
    return {name: f for name, f in files.items() if isinstance(f, str) and os.path.isabs(f)}


if __name__ == "__main__":
    try:
        main(json.loads(sys.argv[1]), sys.argv[2:])
    except TicklineError as error:
        sys.exit(str(error))
