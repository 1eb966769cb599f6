import importlib.util
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import tickline

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# With --no-skips, these are the only reasons for which a test may still be skipped.
_EXCUSED = ("needs a GPU", "TICKLINE_TEST_TRACES")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail where a test would be skipped")


def _refuse_skip(report, config):
    if report.skipped and config.getoption("--no-skips"):
        reason = str(report.longrepr)
        if not any(excuse in reason for excuse in _EXCUSED):
            report.outcome = "failed"
            report.longrepr = f"skipped under --no-skips: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_skip((yield), collector.config)


@pytest.fixture(scope="session", autouse=True)
def bridge_cache(tmp_path_factory):
    """The PyTorch bridge is compiled afresh for each run of the tests, away from the user's own."""
    if "TICKLINE_CACHE" not in os.environ:
        os.environ["TICKLINE_CACHE"] = str(tmp_path_factory.mktemp("bridge"))


@pytest.fixture(scope="session", autouse=True)
def gil_stays_off():
    yield
    assert "t" not in sys.abiflags or not sys._is_gil_enabled()


@pytest.fixture(scope="session")
def real_traces():
    """The folder of real traces with reference answers."""
    if not (folder := os.environ.get("TICKLINE_TEST_TRACES")):
        pytest.skip("needs real traces: set TICKLINE_TEST_TRACES to their folder")
    return Path(folder)


@pytest.fixture(scope="session")
def device_traces(real_traces):
    """The folder beside it, with real traces of other devices and tools."""
    if not (folder := real_traces.parent / "devices").is_dir():
        pytest.skip("needs the folder devices beside that of TICKLINE_TEST_TRACES")
    return folder


@pytest.fixture(scope="session")
def diagnosed_traces(real_traces):
    """Another folder beside it, with real GPU traces whose problems are known."""
    if not (folder := real_traces.parent / "diagnoses").is_dir():
        pytest.skip("needs the folder diagnoses beside that of TICKLINE_TEST_TRACES")
    return folder


@pytest.fixture(scope="session")
def perfetto():
    """Runs SQL on a file in the real Perfetto engine, having checked that it lost nothing."""
    if not shutil.which("node"):
        pytest.skip("needs node to run the Perfetto engine")
    if not all(map(importlib.util.find_spec, ("perfetto", "viztracer"))):
        pytest.skip("needs the perfetto and viztracer packages; make test-all installs them")
    from support.perfetto_query import LOSS_SQL, query

    def run(path, *statements):
        losses, unfinished, *results = query(
            path, LOSS_SQL, "SELECT name FROM slice WHERE dur < 0", *statements
        )
        assert (losses, unfinished) == ([], [])
        return results

    return run


@pytest.fixture
def load(tmp_path):
    """Loads bytes or text as they are, and anything else as JSON."""

    def load(content):
        if not isinstance(content, bytes | str):
            content = json.dumps(content)
        path = tmp_path / "input.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tickline.load(path)

    return load
