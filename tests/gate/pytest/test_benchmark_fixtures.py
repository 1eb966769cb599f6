import json

import pytest

from support.pytest_runs import assert_outcomes, failures

CODSPEED = "--codspeed --codspeed-max-time=0.05 --codspeed-warmup-time=0.01"
COUNTED = """
@budget("job", calls=3)
def test_within(benchmark): assert benchmark(lambda times: work(times) or 7, 3) == 7
@budget("work", calls=0)
def test_over(benchmark): benchmark(work)
@pytest.mark.tickline_profile(calls="own")
@budget("work", calls=3)
def test_pedantic(benchmark): benchmark.pedantic(work, setup=lambda: work(0), rounds=2)
"""


def test_a_benchmark_gets_the_span_table_of_one_call(tmp_path):
    pytest.importorskip("pytest_benchmark")
    source = '@budget("job", calls=3)\ndef test_it(benchmark): benchmark(work)'
    flags = "-p", "pytest_benchmark.plugin", "--benchmark-json=b.json", "--benchmark-max-time=0.01"
    assert failures(tmp_path, source, *flags) == {"test_it": None}
    (benchmark,) = json.loads((tmp_path / "b.json").read_text())["benchmarks"]
    rows = benchmark["extra_info"]["tickline"]["rows"]
    assert {row["name"]: row["count"] for row in rows} == {"job": 3, "Memcpy HtoH": 3}


@pytest.mark.parametrize(
    ("plugins", "options", "pedantic_calls"),
    [
        (["pytest_benchmark"], "--benchmark-max-time=0.01", 4),
        (["pytest_benchmark"], "--benchmark-disable", 2),
        (["pytest_codspeed"], "-q", 2),
        (["pytest_benchmark", "pytest_codspeed"], CODSPEED, 4),
    ],
)
def test_the_real_plugins_fixtures_work(tmp_path, plugins, options, pedantic_calls):
    flags = options.split()
    for plugin in plugins:
        pytest.importorskip(plugin, reason=f"needs {plugin}; make test-all installs it")
        flags += ["-p", f"{plugin}.plugin"]
    fixture = "benchmark" if "pytest_benchmark" in plugins else "codspeed_benchmark"
    results = failures(tmp_path, COUNTED.replace("benchmark", fixture), *flags)
    pedantic = None if pedantic_calls <= 3 else "over its calls budget"
    assert_outcomes(
        results, {"test_within": None, "test_over": "1 against 0", "test_pedantic": pedantic}
    )
    assert "lost data" not in str(results)


@pytest.mark.parametrize("rounds", [1, 5])
def test_an_unknown_plugins_first_call_is_recorded_and_none_is_added(tmp_path, rounds):
    source = f"""
class Runner:
    __slots__ = ("extra_info",)
    __class__ = property(lambda self: dict)
    def __call__(self, function, *args): return [function(*args) for _ in range({rounds})]

@pytest.fixture
def benchmark():
    runner = Runner()
    runner.extra_info = {{}}
    return runner

@budget("job", calls=2)
def test_within(benchmark):
    calls = []
    benchmark(lambda times: calls.append(work(times)), 2)
    assert len(calls) == {rounds}

@budget("job", calls=2)
def test_over(benchmark): benchmark(work, 3)
"""
    assert_outcomes(failures(tmp_path, source), {"test_within": None, "test_over": "3 against 2"})
