"""Real pytest runs, which load the plugin by name whether or not tickline is installed."""

from xml.etree import ElementTree

from support.recording import python, write_script

WORK = """
import os, sys, time, pytest, tickline
budget = pytest.mark.tickline_budget

def work(times=3, size=100):
    for ticket in [tickline.enqueue("jobs") for _ in range(times)]:
        with tickline.dequeue(ticket, "job"), tickline.memcpy("HtoH", nbytes=size):
            time.sleep(0.001)
"""


def run_pytest(folder, source, *flags, **env):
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
    return python("-m", "pytest", *flags, cwd=folder, env=env, check=False)


def failures(folder, source, *flags, **env):
    """Each test's failure message, or None."""
    result = run_pytest(folder, source, *flags, **env)
    assert result.returncode in (0, 1), result.stdout + result.stderr
    cases = ElementTree.parse(folder / "report.xml").iter("testcase")
    return {case.get("name"): next((child.text for child in case), None) for case in cases}


def assert_outcomes(results, expected):
    """`expected` has None for a test that passes, and else a part of its message."""
    assert results.keys() == expected.keys()
    for name, wanted in expected.items():
        message = results[name] and " ".join(results[name].split())
        assert message is None if wanted is None else wanted in (message or ""), (name, message)
