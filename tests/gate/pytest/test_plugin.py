import pytest

import tickline
from support.pytest_runs import assert_outcomes, failures
from support.recording import counts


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


def test_a_run_that_does_not_use_it_loads_and_records_nothing(tmp_path):
    source = """
def test_it():
    assert not {"numpy", "tickline.profiler"} & set(sys.modules)
    assert tickline._recorder.active() is None
"""
    assert failures(tmp_path, source) == {"test_it": None}


def test_a_budget_traces_the_function_that_it_names(tmp_path):
    source = """
import asyncio, json, subprocess

def query_user(): pass
def loads(): json.loads("1")
def job(): work(1)
def rows(): yield from range(9)
async def fetch():
    for _ in range(9): await asyncio.sleep(0)
class Store:
    def find(self): pass

@budget("query_user", calls=0)
def test_none(): query_user()
@budget("query_user", calls=0)
def test_cached(): pass
@budget("query_user", calls=2, time="600s")
def test_timed(): query_user(); query_user()
@budget("*query*", calls=1)
def test_query_pattern(): query_user(); query_user()
@budget("find", calls=0)
def test_method(): Store().find()
@budget("test_it.Store.find", calls=0)
def test_dotted(): Store().find()
@budget("dumps", calls=0)
def test_library(): json.dumps(1)
@budget("os.path.join", calls=0)
def test_alias(): os.path.join("a")
@budget("rgb_to_hsv", calls=0)
def test_imported_late():
    import colorsys; colorsys.rgb_to_hsv(0, 0, 0)
@budget("loads", calls=1)
def test_own_before_library(): loads()
@budget("time.sleep", calls=0)
def test_built_in(): time.sleep(0)
@budget("inner", calls=0)
def test_subprocess(): subprocess.run([sys.executable, "-c", "def inner(): pass\\ninner()"])
@budget("inner", calls=0)
def test_unrecorded(): subprocess.run([sys.executable, "-I", "-c", "pass"])
@budget("*call*", calls=0)
def test_not_the_runner(): pass
@budget("rows", calls=1)
@budget("fetch", calls=1)
def test_resumed(): list(rows()); asyncio.run(fetch())
@budget("jo*", calls=1)
@budget("job", calls=1)
@budget(calls=2)
def test_span_of_the_same_name(tickline_profile):
    job()
    assert {row.key for row in tickline_profile.key_averages()} == {"job", "Memcpy HtoH"}
"""
    over = "over its calls budget: 1 against 0"
    expected = dict.fromkeys(
        ["none", "method", "dotted", "library", "alias", "imported_late"], over
    )
    expected |= {"query_pattern": "2 against 1", "built_in": "is built in"}
    expected |= {"subprocess": over, "unrecorded": "may have run where it was not recorded"}
    expected |= dict.fromkeys(["cached", "timed", "own_before_library", "not_the_runner"])
    expected |= dict.fromkeys(["resumed", "span_of_the_same_name"])
    assert_outcomes(failures(tmp_path, source), {f"test_{k}": v for k, v in expected.items()})


@pytest.mark.parametrize("timed", ["", ', time="600s"'])
def test_a_budget_on_a_span_needs_no_hook_for_calls(tmp_path, timed):
    source = f"""
@pytest.fixture
def hooks_taken():
    if hasattr(sys, "monitoring"):
        for tool in 2, 3, 4: sys.monitoring.use_tool_id(tool, "other")
        yield
        for tool in 2, 3, 4: sys.monitoring.free_tool_id(tool)
    else:
        sys.setprofile(lambda *event: None)
        yield
        sys.setprofile(None)

@budget("job", calls=3{timed})
def test_span(hooks_taken): work()
@budget("work", calls=0{timed})
def test_function(hooks_taken): work()
"""
    results = failures(tmp_path, source, "-W", "error")
    assert_outcomes(results, {"test_span": None, "test_function": "lost data"})


def test_a_timed_test_is_not_slowed_by_the_profile_hook_for_the_name_of_a_span(tmp_path):
    source = """
@tickline.span
def decorated(): assert sys.getprofile() is None
def spelt():
    with tickline.span("spelt"): decorated()

@budget("decorated", calls=1)
@budget("spelt", time="600s")
@budget("jo*", calls=9)
def test_it(): spelt(); work()
"""
    assert failures(tmp_path, source) == {"test_it": None}


def test_every_block_counts(tmp_path):
    source = """
@budget("job", calls=4)
def test_two(tickline_profile):
    for times in 4, 1:
        work(20)
        with tickline_profile: work(times)

@budget("job", calls=2)
def test_nested(tickline_profile):
    with tickline_profile:
        work(1)
        with tickline_profile: work(1)
        work(1)

@budget("job", calls=3)
def test_restarted(tickline_profile):
    work(3)
    tickline_profile.stop(); work(20); tickline_profile.start()
    work(1)

@budget(time="60ms")
def test_time(tickline_profile):
    for pause in 0.04, 0.04:
        with tickline_profile: time.sleep(pause)

@pytest.mark.tickline_profile(schedule=tickline.profiler.schedule(wait=0, warmup=1, active=1))
@budget("job", calls=2)
def test_cycles(tickline_profile):
    for _ in range(6):
        work(1); tickline_profile.step()

@pytest.fixture
def recorded_early(tickline_profile):
    with tickline_profile: work(20)

@budget("job", calls=1)
def test_not_a_fixtures(recorded_early): work(1)
"""
    expected = {
        "test_two": "5 against 4",
        "test_nested": "3 against 2",
        "test_cycles": "3 against 2",
    }
    expected |= {"test_restarted": "4 against 3", "test_time": "over its time budget"}
    results = failures(tmp_path, "import tickline.profiler" + source)
    assert_outcomes(results, expected | {"test_not_a_fixtures": None})


@pytest.mark.parametrize(
    ("base", "prefix"), [("TestCase", ""), ("IsolatedAsyncioTestCase", "async ")]
)
def test_a_test_cases_own_fixtures_do_not_count(tmp_path, base, prefix):
    source = f"""
import unittest
class Cases(unittest.{base}):
    def setUp(self): work(5); self.addCleanup(work, 5)
    async def asyncSetUp(self): work(5)
    def tearDown(self): work(5)
    @budget("job", calls=2)
    {prefix}def test_within(self): work(2)
    @budget("job", calls=2)
    {prefix}def test_over(self): work(3)
    @budget("job", calls=9)
    {prefix}def test_failing(self): work(1); self.fail("its own reason")
"""
    expected = {"test_within": None, "test_over": "3 against 2", "test_failing": "its own reason"}
    assert_outcomes(failures(tmp_path, source, "--tickline-save=base"), expected)
    assert len(list((tmp_path / "base").iterdir())) == 1


def test_frozen_clocks_and_mocks_change_no_verdict(tmp_path):
    source = """
from unittest import mock

@pytest.fixture
def clock(monkeypatch):
    now = [0]
    for name in "time", "monotonic", "perf_counter":
        monkeypatch.setattr(time, name, lambda: now[0])
        monkeypatch.setattr(time, name + "_ns", lambda: now[0] * 10**9)
    return now

@pytest.fixture
def mocks():
    with mock.patch("subprocess.Popen"), mock.patch("os.execv"), mock.patch("threading.Thread"):
        yield

@budget(time="10ms")
def test_slow(clock): time.sleep(0.05)
@budget(time="600s")
def test_quick(clock): clock[0] += 3600
@budget("job", calls=3)
def test_mocked(mocks): work()
"""
    expected = {"test_slow": "over its time budget", "test_quick": None, "test_mocked": None}
    assert_outcomes(failures(tmp_path, source), expected)


def test_a_budget_that_is_added_while_the_tests_run_is_checked_or_refused(tmp_path):
    source = """
@pytest.fixture
def strict(request): request.applymarker(budget("job", calls=1))
def test_by_fixture(strict): work()
def test_by_body(request): request.applymarker(budget("job", calls=9))
"""
    expected = {"test_by_fixture": "3 against 1", "test_by_body": "must be added before"}
    assert_outcomes(failures(tmp_path, source), expected)
