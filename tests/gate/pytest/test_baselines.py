import pytest

from support.pytest_runs import assert_outcomes, failures, run_pytest

TIMED = """
def test_load(tickline_profile):
    with tickline.span("load"): time.sleep(float(os.environ["PAUSE"]))
def test_other(tickline_profile): work()
"""


def set_rules(folder, text):
    (folder / "pyproject.toml").write_text(f"[tool.tickline.gate]\n{text}")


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


@pytest.mark.parametrize("rule", ['threshold = "10%"', 'limits = { load = "10%" }'])
def test_a_rule_on_time_with_no_drift_is_refused_unless_it_is_set_aside(tmp_path, rule):
    set_rules(tmp_path, rule)
    assert not any(failures(tmp_path, TIMED, "--tickline-save=base", PAUSE=0).values())
    refused = run_pytest(tmp_path, TIMED, "--tickline-compare=base", PAUSE=0)
    assert (refused.returncode, "state that with drift" in refused.stderr) == (4, True)
    flags = "--tickline-compare=base", "--tickline-counts-only"
    assert not any(failures(tmp_path, TIMED, *flags, PAUSE=0.1).values())


def test_a_limit_on_time_applies_to_the_tests_that_have_its_span(tmp_path):
    set_rules(tmp_path, 'threshold = "off"\ndrift = "1%"\nlimits = { load = "10%" }')
    failures(tmp_path, TIMED, "--tickline-save=fast", PAUSE=0)
    results = failures(tmp_path, TIMED, "--tickline-compare=fast", PAUSE=1)
    assert_outcomes(results, {"test_load": "+10.0% regression", "test_other": None})
    set_rules(tmp_path, 'threshold = "off"\ndrift = "1%"\nlimits = { laod = "10%" }')
    refused = run_pytest(tmp_path, TIMED, "--tickline-compare=fast", PAUSE=0)
    assert (refused.returncode, "'laod', which no baseline" in refused.stderr) == (4, True)


def test_the_projects_exact_counts_of_functions_are_compared_and_no_others(tmp_path):
    set_rules(tmp_path, 'exact-count = ["query"]')
    source = """
def query(): pass
def helper(): pass
def test_query(tickline_profile): [query() for _ in range(1 + int(os.environ["MORE"]))]
@budget("helper", calls=9)
def test_helper(): work(); [helper() for _ in range(1 + int(os.environ["MORE"]))]
def test_nothing(tickline_profile): pass
"""
    assert not any(failures(tmp_path, source, "--tickline-save=base", MORE=0).values())
    expected = {
        "test_query": "calls 1 2 +1",
        "test_helper": None,
        "test_nothing": "nothing to compare",
    }
    assert_outcomes(failures(tmp_path, source, "--tickline-compare=base", MORE=1), expected)
