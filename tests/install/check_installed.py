"""Does the demo's job with the tickline that is installed, in a folder away from the checkout.

It needs nothing but tickline. If torch is there too, the bridge must build and record.
"""

import importlib.metadata
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import tickline

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def command(*words):
    program = Path(sysconfig.get_path("scripts"), "tickline")
    result = subprocess.run([program, *words], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def counts(trace):
    return {row.key: row.count for row in tickline.summarize(trace)}


def check_files():
    package = Path(tickline.__file__).parent
    assert package.is_relative_to(sys.prefix), f"{package} is not an installed copy"
    for name in ("py.typed", "_recorder.pyi", "_report/assets/page.html", "include/tickline.h"):
        assert (package / name).is_file(), name
    assert command("--version").stdout == f"tickline {importlib.metadata.version('tickline')}\n"


def check_demo():
    result = command(
        "run", "--tables", "-o", "demo.json", shutil.copy(EXAMPLES / "archive_files.py", ".")
    )
    files = int(result.stdout.split()[0])
    assert counts("demo.json")["compress"] == files > 100
    [queue] = json.loads(command("queue", "demo.json", "--json").stdout)["queues"]
    assert (queue["name"], queue["tasks"]) == ("archiver", files)
    assert "Memcpy FileToHost" in result.stderr


def check_sampler():
    command("run", "-o", "sleep.json", "-c", "import time; time.sleep(0.2)")
    assert tickline.summarize("sleep.json", by="line")[0].callee == "sleep"


def check_bridge():
    Path("add.py").write_text("import torch\nfor _ in range(7): torch.ones(1).add_(1)")
    assert (
        "compiling its bridge"
        in command("run", "--tables", "--max-overhead=off", "-o", "add.json", "add.py").stderr
    )
    assert (counts("add.json")["aten::add_"], tickline.load("add.json").notes) == (7, [])
    assert "through the bridge" in command("doctor").stdout


def main():
    checks = [check_files, check_demo, check_sampler]
    checks += [check_bridge] * bool(importlib.util.find_spec("torch"))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["TICKLINE_CACHE"] = f"{folder}/cache"
        for check in checks:
            check()
            print(f"{check.__name__}: passed")


if __name__ == "__main__":
    main()
