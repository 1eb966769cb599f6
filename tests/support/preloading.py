"""C libraries that a test's program loads first, to change what the C library does for it."""

import os
import subprocess
from pathlib import Path


def preloading(source, folder):
    """The environment in which this C file is preloaded. It is compiled into `folder`."""
    library = Path(folder, source.stem + ".so")
    if not library.exists():
        command = ["cc", "-shared", "-fPIC", source, "-o", library]
        subprocess.run(command, check=True, env=os.environ | {"LD_PRELOAD": ""})
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}".strip()}
