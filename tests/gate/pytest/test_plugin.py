"""Real pytest runs, which load the plugin by name whether or not tickline is installed."""

import json
from xml.etree import ElementTree

import pytest

import tickline
from support.recording import counts, python, write_script

WORK = """
import os, sys, time, pytest, tickline
budget = pytest.mark.tickline_budget

def work(times=3, size=100):
    for ticket in [tickline.enqueue("jobs") for _ in range(times)]:
        with tickline.dequeue(ticket, "job"), tickline.memcpy("HtoH", nbytes=size):
            time.sleep(0.001)
"""


def failures(folder, source, *flags, **env):
    """Each test's failure message, or None."""
    write_script(folder, WORK + source, "test_it.py")
    flags = (
        "-p",
        "tickline._gate.pytest.plugin",
        "--strict-markers",
        "--junitxml=report.xml",
        *flags,
    )
    # pytest-benchmark turns itself off if it believes that it is under xdist.
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, "PYTEST_XDIST_WORKER": ""}
    result = python("-m", "pytest", *flags, cwd=folder, env=env, check=False)
    assert result.returncode in (0, 1), result.stdout + result.stderr
    cases = ElementTree.parse(folder / "report.xml").iter("testcase")
    return {case.get("name"): next((child.text for child in case), None) for case in cases}


def test_budgets(tmp_path):
    expected = {
        '"job", calls=3, bytes=300, time="600s"': None,
        'bytes=300, queue_depth=3, time="600s"': None,
        '"absent", calls=0': None,
        '"job", calls=2': "'job' is over its calls budget: 3 against 2",
        '"job", bytes=299': "300 against 299",
        '"jobs", queue_depth=2': "3 against 2",
        '"job", time="2ms"': "over its time budget",
        'time="2ms"': "the test is over its time budget",
        '"absent", calls=5': "no span named 'absent'",
        '"job", cals=5': "not cals",
        '"job", time=5': "not a time",
    }
    source = "".join(f"@budget({b})\ndef test_{n}(): work()\n" for n, b in enumerate(expected))
    results = list(failures(tmp_path, source).values())
    for message, wanted in zip(results, expected.values(), strict=True):
        assert message is None if wanted is None else wanted in message
    kept = sorted((tmp_path / "tickline-traces").iterdir())
    assert len(kept) == 6
    assert counts(tickline.load(kept[0]))["job"] == 3


def test_the_fixture_records_the_body_or_a_block_and_losses_fail_a_budget(tmp_path):
    source = """
@pytest.fixture
def prepared(tickline_profile): work()

def jobs(profile): return {row.key: row.count for row in profile.key_averages()}["job"]

def test_body(tickline_profile, prepared):
    work(2)
    assert jobs(tickline_profile) == 2

@budget("job", calls=1)
def test_block(tickline_profile):
    work()
    with tickline_profile: work(1)
    work()
    assert jobs(tickline_profile) == 1

@pytest.mark.tickline_profile(calls="own")
@budget("work", calls=1)
def test_function(): work(); work()

def tiny(): pass

@pytest.mark.tickline_profile(calls="own", max_overhead=0.02)
@budget("tiny", calls=150_000)
def test_muted():
    for _ in range(200_000): tiny()

@pytest.mark.tickline_profile(max_bytes=1 << 20)
@budget("a", calls=10**6)
def test_lossy():
    for _ in range(500_000):
        with tickline.span("a"): pass
"""
    results = failures(tmp_path, source)
    assert (results["test_body"], results["test_block"]) == (None, None)
    assert "2 against 1" in results["test_function"]
    assert "so its calls budget cannot be checked" in results["test_muted"]
    assert "lost data" in results["test_lossy"]


def test_compare_fails_what_does_more_than_was_saved_or_has_no_baseline(tmp_path):
    source = """
def test_same(tickline_profile): work()
def test_calls(tickline_profile): work(3 + int(os.environ["MORE"]), 0)
def test_bytes(tickline_profile): work(3, 100 + int(os.environ["MORE"]))
"""
    assert not any(failures(tmp_path, source, "--tickline-save=base", MORE=0).values())
    source += "def test_new(tickline_profile): work()"
    results = failures(tmp_path, source, "--tickline-compare=base", MORE=1)
    assert results["test_same"] is None
    assert "job calls 3 4 +1" in " ".join(results["test_calls"].split())
    assert "job bytes copied 300 303 +3" in " ".join(results["test_bytes"].split())
    assert "there is no baseline" in results["test_new"]


def test_a_benchmark_gets_the_span_table_of_one_call(tmp_path):
    pytest.importorskip("pytest_benchmark")
    source = '@budget("job", calls=3)\ndef test_it(benchmark): benchmark(work)'
    flags = "-p", "pytest_benchmark.plugin", "--benchmark-json=b.json", "--benchmark-max-time=0.01"
    assert failures(tmp_path, source, *flags) == {"test_it": None}
    (benchmark,) = json.loads((tmp_path / "b.json").read_text())["benchmarks"]
    rows = benchmark["extra_info"]["tickline"]["rows"]
    assert {row["name"]: row["count"] for row in rows} == {"job": 3, "Memcpy HtoH": 3}


def test_a_run_that_does_not_use_it_loads_and_records_nothing(tmp_path):
    source = """
def test_it(request):
    assert not {"numpy", "tickline.profiler"} & set(sys.modules)
    assert tickline._recorder.active() is None
    assert not request.config.pluginmanager.has_plugin("tickline-watcher")
"""
    assert failures(tmp_path, source) == {"test_it": None}
