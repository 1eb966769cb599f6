"""Runs the examples in the README and the manual, among the files that they speak of."""

import contextlib
import gzip
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

import tickline
from support.folders import ROOT
from support.gpu_jobs import capture_of, decoding
from support.nsight import Export
from support.recording import python, run_script, write_script
from support.traces import complete, kernel_event, launch_event, write_trace

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DOCUMENTED_SCHEDULER = "tcp://127.0.0.1:8786"

# It waits for a browser, and tests/cli/test_view.py stands in for one.
NOT_RUN = ("tickline view",)

# What the examples leave to the reader.
GIVEN = {
    "ProfilerActivity.CUDA": "import torch; model, batch = torch.nn.Linear(2, 2), torch.ones(2)",
    "checkout(cart)": "import tickline; cart = 0; load = tickline.span('load')(lambda: None)\n"
    "def checkout(cart): tickline.dequeue(tickline.enqueue('database'), 'query')(abs)(cart)",
}
PROGRAM = """
    import time, tickline
    for name in ("load", "model.forward", "query"):
        with tickline.span(name):
            time.sleep(0.01)
"""


def blocks(*languages):
    return [
        pytest.param(text, id=page.name)
        for page in PAGES
        for language, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
        if language in languages and page.name != "tutorial.md"  # which has a test of its own
    ]


@pytest.fixture
def folder(tmp_path):
    events = []
    for step in range(25):
        start = 100_000 * step
        events += [complete(f"ProfilerStep#{step}", start, 100_000, "user_annotation")]
        events += [launch_event(start + 10, step + 1), kernel_event(start + 50, 900, step + 1)]
    (tmp_path / "traces").mkdir()
    for rank in range(2):
        info = {"rank": rank, "world_size": 2}
        trace = write_trace(tmp_path / f"rank-{rank}.json", events, distributedInfo=info)
        shutil.copy(trace, tmp_path / "traces")
    for name in ("before.json", "after.json"):
        shutil.copy(trace, tmp_path / name)
    (tmp_path / "trace.json.gz").write_bytes(gzip.compress(Path(trace).read_bytes()))
    decoding(8).save(tmp_path / "server.json.gz")
    (tmp_path / "capture_traces").mkdir()
    capture_of(8).save(tmp_path / "capture_traces" / "8.json")
    export = Export()
    export.call(0, 10, 1)
    export.kernel(20, 900, 1)
    export.save(tmp_path / "report.sqlite")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for name in ("app.py", "bench.py"):
        write_script(tmp_path, PROGRAM, name)
    (tmp_path / "pyproject.toml").write_text('[tool.tickline.gate]\nmax-time = "3s"')
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for words in (["init", "-b", "main"], ["add", "bench.py"], [*identity, "commit", "-m", "A"]):
        subprocess.run(["git", *words], cwd=tmp_path, check=True, capture_output=True)
    write_script(tmp_path, PROGRAM + "    pass", "bench.py")
    return tmp_path


@contextlib.contextmanager
def with_own_cluster(text):
    if DOCUMENTED_SCHEDULER not in text:
        yield text
        return
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    places = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, dashboard_address=None, **places) as cluster:
        yield text.replace(DOCUMENTED_SCHEDULER, cluster.scheduler_address)


@pytest.mark.parametrize("source", blocks("python"))
def test_python(source, folder):
    given = [code for use, code in GIVEN.items() if use in source]
    source = "\n".join([*given, source])
    for package in ("torch", "lightning", "accelerate", "transformers", "opentelemetry"):
        if re.search(rf"(import|from) {package}\b", source):
            pytest.importorskip(package, reason=f"needs {package}")
    if "def test_" in source:
        assert "2 passed" in python("-m", "pytest", write_script(folder, source), cwd=folder).stdout
        return
    with with_own_cluster(source) as source:
        complaints = run_script(folder, source).stderr
    assert "Warning" not in complaints or "CUDA is not recorded" in complaints


@pytest.mark.parametrize("text", blocks("console", "sh"))
def test_commands(text, folder):
    path = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
    with with_own_cluster(text) as text:
        for line in (line.removeprefix("$ ") for line in text.splitlines()):
            if line.startswith("make "):
                subprocess.run(["make", "-n", line.split()[1]], cwd=ROOT, check=True)
            elif line.startswith("tickline ") and not line.startswith(NOT_RUN):
                options = {"cwd": folder, "env": {**os.environ, "PATH": path}, "text": True}
                result = subprocess.run(line, shell=True, capture_output=True, **options)
                # Which verdict a gate reaches depends on the machine's load.
                assert result.returncode in ((0, 1, 3) if " gate " in line else (0,)), result.stderr


@pytest.mark.parametrize("rules", blocks("toml"))
def test_gate_rules(rules, folder):
    (folder / "pyproject.toml").write_text(rules)
    write_script(folder, PROGRAM + "    with tickline.memcpy('HtoH', 1): pass", "bench.py")
    sides = "--baseline", "bench.py", "--candidate", "bench.py", "--max-time", "1s"
    result = python("-m", "tickline", "gate", *sides, cwd=folder, check=False)
    assert (result.returncode != 2, "model.forward" in result.stdout) == (True, True), result.stderr


@pytest.mark.parametrize("source", blocks("cpp"))
def test_cpp(source):
    given = "#include <Python.h>\nstruct Frame; extern PyModuleDef definition;\n"
    includes = f"-I{tickline.get_include()}", f"-I{sysconfig.get_path('include')}"
    command = ["c++", "-fsyntax-only", "-xc++", *includes, "-"]
    result = subprocess.run(command, input=given + source, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_project_leads_somewhere(page):
    broken = []
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        if not path.exists() or (anchor and anchor not in anchors_of(path)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
