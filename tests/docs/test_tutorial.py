"""Follows the tutorial's commands in order, and checks what it says that they show."""

import json
import re
import shlex
import shutil

import pytest

from support.folders import ROOT
from support.recording import python

pytest.importorskip("torch")
pytest.importorskip("plotly")


def test_it_leads_from_a_finding_to_a_proven_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    lines = re.findall(r"^\$ (tickline .*)", (ROOT / "docs/tutorial.md").read_text(), re.M)
    run, explain, report, gate = (["-m", *shlex.split(line)] for line in lines)

    assert "1. recomputation, costing" in python(*run, cwd=tmp_path).stderr
    assert "Keeping the activations would take a step" in python(*explain, cwd=tmp_path).stdout
    python(*report, cwd=tmp_path)
    assert "Gradient checkpointing spends" in (tmp_path / "report.html").read_text()

    # The verdict on time depends on the machine's load, but the count does not.
    result = python(*gate, "--json", "--max-time", "1s", cwd=tmp_path, check=False)
    checks = {check["name"]: check for check in json.loads(result.stdout)["checks"]}
    assert checks.keys() == {"train", "aten::linear"}
    assert checks["aten::linear"]["candidate"] < 0.6 * checks["aten::linear"]["baseline"]
