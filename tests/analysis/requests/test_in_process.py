"""Findings and predictions for applications that are called in this process."""

import asyncio
import os
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tickline
from support.apps import asgi_app, call_asgi, call_wsgi, route_counts, routes_of, serve
from support.recording import python, record, write_script
from tickline._analysis.requests.units import percentile

MS = 1_000_000


def codes(trace):
    return [x.code for x in tickline.explain(trace).findings if x.code != "too_few_cores"]


async def fetch(seconds=0.01, *_):
    await asyncio.sleep(seconds)
    return seconds


def test_percentiles_are_times_that_requests_really_took():
    import numpy as np

    times = np.random.default_rng(0).permutation(np.arange(1, 201))
    assert [percentile(times, x) for x in (50, 99, 100)] == [100, 198, 200]
    assert [percentile(times[:1], x) for x in (50, 99)] == [times[0]] * 2


def test_a_trace_without_requests_says_how_to_get_them():
    assert "tickline.asgi" in str(tickline.requests(record(list)))


def test_a_routes_name_stays_text():
    trace = serve(asgi_app(fetch, "/\x1b[2J=a"), 2)
    for result in (tickline.requests(trace), tickline.explain(trace), tickline.what_if(trace)):
        assert "\x1b" not in str(result)


def test_awaits_that_do_not_use_each_other_could_overlap():
    async def handler():
        first = await fetch(0.02)
        second = await fetch(0.02)
        return first, second, await fetch(0.02)

    first = tickline.explain(serve(asgi_app(handler), 3)).findings[0]
    assert (first.code, len(first.lines), first.saving_ns) == ("serial_waits", 3, None)
    assert 20 * MS <= first.predicted_ns <= first.latency_ns - 38 * MS


async def chained():
    return await fetch(await fetch(await fetch()))


async def gathered():
    await asyncio.gather(*(fetch() for _ in range(10)))


async def in_a_thread():
    await asyncio.to_thread(time.sleep, 0.02)


@pytest.mark.parametrize("clients", [1, 4])
@pytest.mark.parametrize("handler", [chained, gathered, in_a_thread])
def test_a_healthy_handler_has_no_problem(handler, clients):
    assert codes(serve(asgi_app(handler), 4, clients, sample_hz=200)) == ["hotspot"]


def test_an_await_for_each_item_is_a_repeated_call():
    async def handler():
        return [await fetch(0.002, item) for item in range(12)]

    first = tickline.explain(serve(asgi_app(handler), 3)).findings[0]
    assert first.code == "repeated_calls"
    assert "12 times" in first.message


@pytest.mark.parametrize("sample_hz", [0, 200])
@pytest.mark.parametrize("clients", [1, 4, 12])
def test_a_blocked_loop_is_found_at_any_concurrency(clients, sample_hz):
    async def handler():
        await asyncio.sleep(0.001)
        time.sleep(0.02)

    trace = serve(asgi_app(handler), 12 // clients, clients, sample_hz=sample_hz)
    first = tickline.explain(trace).findings[0]
    assert first.code == "event_loop_blocked"
    assert [x.line for x in first.lines[:1]] == [handler.__code__.co_firstlineno + 2][:sample_hz]


def test_slow_work_between_turns_is_not_taken_for_an_idle_loop():
    class SlowLoop(asyncio.SelectorEventLoop):
        def call_soon(self, *args, **keywords):
            super().call_soon(spin, 0.0015)
            return super().call_soon(*args, **keywords)

    def spin(seconds):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            pass

    async def handler():
        await asyncio.sleep(0.001)
        time.sleep(0.04)

    async def main():
        await asyncio.gather(*(call_asgi(asgi_app(handler)) for _ in range(12)))

    with asyncio.Runner(loop_factory=SlowLoop) as runner:
        route = routes_of(record(lambda: runner.run(main()), sample_hz=500))["GET /"]
    # On average, a request waits for five and a half others.
    assert route.held_up_ns > 12 * 4 * 40 * MS


def test_a_request_that_another_holds_up_is_not_blamed():
    async def blocks():
        await asyncio.sleep(0.002)
        time.sleep(0.06)

    async def main():
        victim = asgi_app(fetch, "/victim")
        for number in range(20):
            others = [call_asgi(asgi_app(blocks, "/blocks"))] if number % 5 == 4 else []
            await asyncio.gather(call_asgi(victim), *others)

    trace = record(lambda: asyncio.run(main()), sample_hz=200)
    assert routes_of(trace)["GET /victim"].held_up_ns >= 100 * MS
    first = tickline.explain(trace).findings[0]
    assert (first.code, first.route) == ("event_loop_blocked", "GET /blocks")


def test_a_long_await_on_a_loop_that_is_never_idle_is_no_wait_for_the_loop():
    async def spin():
        while time.monotonic() < until:
            await asyncio.sleep(0)
            sum(range(2000))

    async def main():
        slow = call_asgi(asgi_app(lambda: fetch(0.3), "/slow"))
        await asyncio.gather(slow, call_asgi(asgi_app(spin)))

    until = time.monotonic() + 0.4
    route = routes_of(record(lambda: asyncio.run(main())))["GET /slow"]
    assert route.awaiting_ns > 2 * route.held_up_ns


def test_a_slow_request_that_awaits_is_compared_with_typical_ones():
    numbers = iter(range(40))

    async def handler():
        await fetch(0.001)
        if next(numbers) % 20 == 10:
            await asyncio.sleep(0.2)

    trace = serve(asgi_app(handler), 40)
    first = tickline.explain(trace).findings[0]
    assert (first.code, first.lines[0].line) == (
        "slow_requests",
        handler.__code__.co_firstlineno + 3,
    )
    assert first.message.startswith("2 of ")
    assert tickline.requests(trace).slow[0].message == first.message


def look_up():
    time.sleep(0.02)


def on_a_thread(environ, start_response):
    look_up()
    time.sleep(0.01)
    start_response("200 OK", [])
    return []


async def in_a_pool():
    await asyncio.to_thread(look_up)
    await fetch()


async def beside_a_longer_await():
    await asyncio.gather(asyncio.to_thread(look_up), fetch(0.15))


@pytest.mark.parametrize("options", [{"calls": "own"}, {"sample_hz": 1000}], ids=str)
@pytest.mark.parametrize(
    ("handler", "saved_ms"), [(on_a_thread, 20), (in_a_pool, 20), (beside_a_longer_await, 0)]
)
def test_whatif_predicts_latency_and_not_the_length_of_the_run(handler, saved_ms, options):
    if handler is on_a_thread:
        trace = record(lambda: [call_wsgi(tickline.wsgi(handler)) for _ in range(5)], **options)
    else:
        trace = serve(asgi_app(handler), 5, **options)
    prediction = tickline.what_if(trace, {"look_up": 0})
    assert (prediction.baseline_ns, prediction.predicted_ns) == (None, None)
    (route,) = prediction.requests
    saved = route.p50_ns - route.predicted_p50_ns
    assert saved >= 0.7 * saved_ms * MS if saved_ms else saved < 10 * MS
    assert route.predicted_p50_ns >= 7 * MS
    (unchanged,) = tickline.what_if(trace, {"look_up": 1}).requests
    assert unchanged.predicted_p50_ns == pytest.approx(route.p50_ns, rel=0.01)


def test_scaling_a_coroutine_scales_its_awaits():
    (route,) = tickline.what_if(serve(asgi_app(lambda: fetch(0.05)), 3), {"fetch": 0.5}).requests
    assert route.predicted_p50_ns == pytest.approx(route.p50_ns / 2, rel=0.2)


def test_a_coroutines_row_has_its_calls_and_its_time_from_start_to_finish():
    async def main():
        await asyncio.gather(*(chained() for _ in range(4)))

    summary = tickline.summarize(record(lambda: asyncio.run(main()), calls="own"))
    rows = {row.key.split()[0]: row for row in summary}
    assert (rows["chained"].count, rows["fetch"].count) == (4, 12)
    assert 120 * MS <= rows["fetch"].elapsed_ns <= rows["chained"].elapsed_ns
    assert rows["fetch"].awaited_ns >= 110 * MS
    assert "Start to end" in str(summary)


def test_requests_that_greenlets_serve_at_once_get_no_line_and_no_prediction():
    gevent = pytest.importorskip("gevent")

    def app(environ, start_response):
        sum(range(100_000))
        gevent.sleep(0.02)
        start_response("200 OK", [])
        return [b""]

    def client():
        for _ in range(15):
            call_wsgi(tickline.wsgi(app))

    def serve_all():
        call_wsgi(tickline.wsgi(app))
        gevent.joinall([gevent.spawn(client) for _ in range(3)], raise_error=True)

    trace = record(serve_all, calls="own", sample_hz=1000)
    assert route_counts(trace) == {"GET (no route)": 46}
    explanation = tickline.explain(trace)
    assert explanation.to_dict()["lines"] == []
    assert "cannot be split by line" in " ".join(str(explanation).split())
    with pytest.raises(tickline.TicklineError, match="greenlets"):
        tickline.what_if(trace, scale={"*app": 0.5})


INSTALLED_APP = """
    import sqlite3, tickline

    db = sqlite3.connect(":memory:")
    QUERY = "WITH n(x) AS (SELECT 1 UNION SELECT x + 1 FROM n LIMIT 40000) SELECT max(x) FROM n"

    def count():
        return db.execute(QUERY)

    def app(environ, start_response):
        count()
        start_response("200 OK", [])
        return [b""]

    for _ in range(30):
        list(tickline.wsgi(app)({"REQUEST_METHOD": "GET"}, lambda *_: None))
"""


def test_an_installed_application_gets_advice_and_predictions_for_its_lines(tmp_path):
    (packages := tmp_path / "site-packages").mkdir()
    write_script(packages, INSTALLED_APP, "installed.py")
    command = "-m", "tickline", "run", "-o", "trace.json", "-m", "installed"
    python(*command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(packages)})
    trace = tickline.load(tmp_path / "trace.json")
    assert not any("installed.py" in row.key for row in tickline.summarize(trace))
    (hotspot,) = (x for x in tickline.explain(trace).findings if x.code == "hotspot")
    assert (hotspot.lines[0].function, "add an index" in hotspot.advice) == ("count", True)
    assert hotspot.predicted_ns < hotspot.latency_ns / 2
    assert tickline.what_if(trace).critical_path[0].name.startswith("count (")


def query():
    time.sleep(0.02)


@pytest.mark.parametrize("name", ["query", "GET /"])
def test_what_if_scales_a_span_that_lies_around_turns_and_the_wait_for_its_pool(name):
    with ThreadPoolExecutor(1) as pool:
        app = asgi_app(lambda: asyncio.get_running_loop().run_in_executor(pool, query))
        trace = serve(app, 5, clients=4, executors=True)
    (route,) = tickline.what_if(trace, scale={name: 0.25}).requests
    assert 0.15 < route.predicted_p50_ns / route.p50_ns < 0.5


def test_what_if_refuses_a_name_that_is_in_no_request():
    def program():
        with tickline.span("start up"):
            pass
        asyncio.run(call_asgi(asgi_app(fetch)))

    with pytest.raises(tickline.TicklineError, match="'start up' was not seen inside any request"):
        tickline.what_if(record(program), scale={"start up": 0.5})


def test_a_client_that_is_set_up_outside_requests_is_no_finding():
    def program():
        for _ in range(10):
            ssl.create_default_context()
            asyncio.run(call_asgi(asgi_app(fetch)))

    def warmed_up():
        asyncio.run(call_asgi(asgi_app(lambda: fetch(0.1))))
        program()

    trace = record(warmed_up, calls="own", sample_hz=1000)
    assert "repeated_calls" not in codes(trace)


def test_a_coroutine_keeps_its_awaited_time_when_the_budget_stops_tracing_it():
    def tiny():
        pass

    async def handler():
        for _ in range(30_000):
            tiny()
        await fetch(0.02)

    trace = serve(asgi_app(handler), 30, calls="own", max_overhead=0.02, sample_hz=200)
    rows = {row.key.split()[0]: row for row in tickline.summarize(trace)}
    assert rows["fetch"].count == 30
    assert rows["fetch"].elapsed_ns >= 29 * 20 * MS


CROWDED = """
    import os, subprocess, sys, time, tickline
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    @tickline.wsgi
    def app(environ, start_response):
        until = time.thread_time() + environ["seconds"]
        while time.thread_time() < until: pass
        start_response("200 OK", [])
        return []
    spinner = f"import os\\nwhile os.getppid() == {os.getpid()}: pass"
    neighbours = [subprocess.Popen([sys.executable, "-c", spinner]) for _ in range(3)]
    with tickline.profile(sample_hz=200) as prof:
        for number in range(1, 61):
            environ = {"REQUEST_METHOD": "GET", "seconds": 0 if number % 30 else 0.1}
            list(app(environ, lambda *_: None))
    prof.export_chrome_trace("trace.json")
"""


def test_a_slow_requests_line_is_named_although_it_mostly_waited_for_a_core(tmp_path):
    python(write_script(tmp_path, CROWDED), cwd=tmp_path)
    first = tickline.explain(tmp_path / "trace.json").findings[0]
    assert (first.code, first.lines[0].line) == ("slow_requests", 7)
    assert "for a core" in first.message
