"""Libraries that a test's program loads first, to change what the C library does for it."""

import os
import shlex
import subprocess
from pathlib import Path


def preloading(source, folder):
    """The environment in which this C or C++ file, compiled into `folder`, is preloaded."""
    library = Path(folder, source.stem + ".so")
    if not library.exists():
        compiler = ["cc"] if source.suffix == ".c" else shlex.split(os.environ.get("CXX", "c++"))
        command = [*compiler, "-shared", "-fPIC", source, "-o", library]
        subprocess.run(command, check=True, env=os.environ | {"LD_PRELOAD": ""})
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}".strip()}
