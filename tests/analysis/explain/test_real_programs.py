"""Causes in real programs under `tickline run`. A busy machine may add findings of its own."""

import sys

import pytest

import tickline
from support.recording import python, write_script
from support.samples import run_sampled

PROGRAMS = {
    "lock_contention": """
        import threading, time
        from concurrent.futures import ThreadPoolExecutor
        lock = threading.Lock()
        def look_up(_):
            with lock:  # blamed
                time.sleep(0.02)
        with ThreadPoolExecutor(6) as pool: list(pool.map(look_up, range(48)))
    """,
    "serial_waits": """
        import subprocess
        for _ in range(20):
            subprocess.run(["sleep", "0.04"])  # blamed
    """,
    "pickling": """
        import multiprocessing
        if __name__ == "__main__":
            table = {str(x): [x] for x in range(50_000)}
            with multiprocessing.get_context("fork").Pool(2) as pool:
                list(pool.imap(len, [table] * 40))  # blamed
    """,
    "growing_cost": """
        import time
        for turn in range(60):
            time.sleep(turn / 1000)  # blamed
    """,
}


def findings_of(trace):
    return {x.code: x for x in tickline.explain(trace).findings}


@pytest.mark.parametrize("code", PROGRAMS)
def test_the_cause_is_found_with_its_line(tmp_path, code):
    trace, lines = run_sampled(tmp_path, PROGRAMS[code])
    found = findings_of(trace)
    assert found[code].lines[0].line == lines["blamed"]
    assert "queue_backlog" not in found
    tickline.export(trace, tmp_path / "t.json")
    assert findings_of(tmp_path / "t.json")[code].lines[0].line == lines["blamed"]


def test_one_long_wait_is_not_taken_for_many(tmp_path):
    source = "import subprocess\nsubprocess.run(['sleep', '0.8'], timeout=60)"
    assert "serial_waits" not in findings_of(run_sampled(tmp_path, source)[0])


@pytest.mark.skipif(not getattr(sys, "_is_gil_enabled", lambda: True)(), reason="has no GIL")
def test_work_that_needs_the_gil_is_not_promised_a_gain_in_a_pool_of_threads(tmp_path):
    source = """
        import time
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(2) as pool:
            for _ in range(8):
                list(pool.map(time.sleep, [0.01] * 4))
                end = time.monotonic() + 0.1
                while time.monotonic() < end: sum(range(9999))
    """
    finding = findings_of(run_sampled(tmp_path, source)[0])["queue_starved"]
    assert (finding.saving_ns, "needs the GIL" in finding.advice) == (None, True)


@pytest.mark.parametrize(
    ("rest", "is_unused"),
    [
        ("def export(): return heavy.VALUE", True),
        ("def export(): return heavy.VALUE\nexport()", False),
        ("class Job:\n    def run(self): return heavy.VALUE\nJob().run()", False),
        ("[heavy.VALUE for _ in 'a']", False),
        ("def export():\n    import heavy as own\nexport()", False),
        ("import wrapper\nwrapper.OWN", False),
        ("import wrapper", True),
    ],
)
def test_an_import_is_unused_only_if_no_code_that_ran_needs_it(tmp_path, rest, is_unused):
    write_script(tmp_path / "site-packages", "import time\ntime.sleep(0.3)\nVALUE = 1", "heavy.py")
    write_script(tmp_path / "site-packages", "import heavy\nOWN = 1", "wrapper.py")
    source = f"import heavy\n{rest}\nimport time\ntime.sleep(0.05)"
    trace, _ = run_sampled(tmp_path, source, env={"PYTHONPATH": tmp_path / "site-packages"})
    found = findings_of(trace)
    assert ("imports" in found) == is_unused
    if is_unused:
        assert (found["imports"].lines[0].line, found["imports"].saving_ns > 0.25e9) == (1, True)


@pytest.mark.parametrize("milliseconds", range(300, 310, 2))  # each phase of the sampler's period
def test_an_unused_import_saves_no_more_than_it_took(tmp_path, milliseconds):
    library = tmp_path / "site-packages"
    write_script(library, f"import time\ntime.sleep({milliseconds / 1000})", "heavy.py")
    trace, _ = run_sampled(tmp_path, "import heavy", env={"PYTHONPATH": library})
    [row] = (x for x in tickline.summarize(trace) if x.key == "import heavy")
    finding = findings_of(trace)["imports"]
    assert finding.lines[0].time_ns <= finding.saving_ns <= row.cpu_time_total * 1000 + 1


def test_an_import_is_not_called_unused_while_the_program_may_yet_use_it(tmp_path):
    write_script(tmp_path / "site-packages", "import time\ntime.sleep(0.3)\nVALUE = 1", "heavy.py")
    source = """
        import heavy, tickline
        def export(): return heavy.VALUE
        with tickline.profile(): pass
        export()
    """
    run = "-m", "tickline", "run", write_script(tmp_path, source)
    said = python(*run, env={"PYTHONPATH": tmp_path / "site-packages"}).stderr
    assert ("hotspot" in said, "no use of" in said) == (True, False)


def test_a_run_with_samples_and_no_spans_is_told_its_lines(tmp_path):
    trace, _ = run_sampled(tmp_path, "import time\ntime.sleep(0.3)", "--calls", "none")
    assert findings_of(trace)["hotspot"].lines[0].line == 2


def test_what_run_prints_fits_on_a_screen_however_many_pools_there_are(tmp_path):
    source = """
        import time
        from concurrent.futures import ThreadPoolExecutor
        for _ in range(10):
            with ThreadPoolExecutor(2) as pool: list(pool.map(time.sleep, [0.005] * 10))
    """
    run = "-m", "tickline", "run", write_script(tmp_path, source)
    brief = python(*run, env={"COLUMNS": "100"}).stderr
    assert len(brief.splitlines()) <= 35
    assert "--tables" in brief.splitlines()[-1]
    assert "Peak depth" in python(*run[:3], "--tables", run[3]).stderr


def test_a_run_that_is_mostly_idle_is_told_where_it_waited(tmp_path):
    trace, _ = run_sampled(tmp_path, "import asyncio\nasyncio.run(asyncio.sleep(0.5))")
    assert "idle. The main one waited at program.py:2 (run)" in str(tickline.explain(trace))
