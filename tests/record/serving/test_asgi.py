"""`tickline.asgi`, on applications that use no framework."""

import asyncio
import contextvars
import gc
import inspect
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import tickline
from support.apps import asgi_app, call_asgi, route_counts, routes_of, serve
from support.recording import mark, record, spans
from support.traces import note_counts

MS = 1_000_000


async def nothing():
    pass


def test_a_request_is_a_span_with_its_route_and_status():
    trace = serve(asgi_app(nothing, "/items/{id}"), 3, path="/items/7")
    assert [x["args"]["status"] for x in spans(trace, "GET /items/{id}")] == [200] * 3
    assert route_counts(trace) == {"GET /items/{id}": 3}


def test_the_wrapper_passes_everything_on_with_and_without_a_profile():
    app = asgi_app(nothing)
    plain = asyncio.run(call_asgi(app.app))
    assert asyncio.run(call_asgi(app)) == plain
    with tickline.profile():
        assert asyncio.run(call_asgi(app)) == plain
    assert inspect.iscoroutinefunction(app.__call__)
    assert app.__name__ == "app"


def test_what_is_no_application_is_refused():
    with pytest.raises(TypeError, match="needs an ASGI application, not str"):
        tickline.asgi("main:app")


@pytest.mark.parametrize("kind", ["lifespan", "websocket"])
def test_only_http_is_a_request(kind):
    trace = record(lambda: asyncio.run(call_asgi(asgi_app(nothing), type=kind)))
    assert route_counts(trace) == {}


def test_an_application_that_is_wrapped_twice_has_each_request_once():
    assert route_counts(serve(tickline.asgi(asgi_app(nothing)), 4)) == {"GET /": 4}


def test_an_exception_reaches_the_server_and_counts_as_an_error():
    async def fail():
        await asyncio.sleep(0)
        raise KeyError("mine")

    with tickline.profile() as profile, pytest.raises(KeyError, match="mine"):
        asyncio.run(call_asgi(asgi_app(fail)))
    assert routes_of(profile.trace)["GET /"].errors == 1


def test_a_cancelled_request_cleans_up_and_ends():
    cleaned = []

    async def wait():
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def main():
        task = asyncio.create_task(call_asgi(asgi_app(wait)))
        await asyncio.sleep(0)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        assert task.cancelled()

    assert route_counts(record(lambda: asyncio.run(main()))) == {"GET /": 1}
    assert cleaned == [True]


def test_a_request_ends_with_its_response_and_not_with_the_work_that_follows():
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"a", "more_body": True})
        mark("first part")
        await send({"type": "http.response.body", "body": b"b"})
        with tickline.span("afterwards"):
            await asyncio.sleep(0.001)

    trace = serve(tickline.asgi(app))
    (request,), (afterwards,) = spans(trace, "GET (no route)"), spans(trace, "afterwards")
    (part,) = spans(trace, "first part")
    assert request["start_ns"] <= part["start_ns"] <= request["end_ns"] <= afterwards["start_ns"]


def test_a_request_that_never_ends_is_noted_and_is_in_no_figure():
    async def main():
        task = asyncio.create_task(call_asgi(asgi_app(asyncio.Event().wait)))
        with tickline.profile() as profile:
            await call_asgi(asgi_app(nothing))
            await asyncio.sleep(0)
        task.cancel()
        return profile.trace

    trace = asyncio.run(main())
    assert route_counts(trace) == {"GET /": 1}
    assert note_counts(tickline.requests(trace))["unfinished_requests"] == 1


def test_a_requests_time_is_split_into_running_and_awaiting():
    async def handler():
        time.sleep(0.005)
        await asyncio.sleep(0.02)

    route = routes_of(serve(asgi_app(handler), 3))["GET /"]
    assert route.running_ns >= 15 * MS
    assert route.awaiting_ns >= 55 * MS
    assert route.running_ns + route.held_up_ns + route.awaiting_ns == route.total_ns


def test_awaited_time_is_charged_to_the_line_that_awaited():
    async def handler():
        await asyncio.sleep(0.05)

    line = tickline.explain(serve(asgi_app(handler), 2)).to_dict()["lines"][0]
    assert (line["line"], line["callee"]) == (handler.__code__.co_firstlineno + 1, "sleep")
    assert line["states"]["awaiting"] >= 95 * MS


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
@pytest.mark.parametrize("how", ["task", "task group", "to_thread", "executor"])
def test_the_tasks_and_pool_work_that_a_request_starts_are_its_own(how, loop):
    async def work():
        time.sleep(0.03)

    async def handler():
        if how == "task":
            await asyncio.gather(work())
        elif how == "task group":
            async with asyncio.TaskGroup() as group:
                group.create_task(work())
        elif how == "to_thread":
            await asyncio.to_thread(time.sleep, 0.03)
        else:
            with ThreadPoolExecutor() as pool:
                await asyncio.wrap_future(pool.submit(time.sleep, 0.03))

    run = pytest.importorskip(loop).run
    trace = record(lambda: run(call_asgi(asgi_app(handler))))
    assert routes_of(trace)["GET /"].running_ns >= 30 * MS


def test_a_task_of_a_request_looks_and_behaves_as_any_other():
    variable = contextvars.ContextVar("variable")

    async def work():
        await asyncio.sleep(0)
        return variable.get(), (1, 2)

    async def handler():
        variable.set("mine")
        task, never_run = asyncio.create_task(work()), asyncio.create_task(work())
        never_run.cancel()
        assert asyncio.iscoroutine(task.get_coro())
        assert task.get_coro().__qualname__ == work.__qualname__
        assert "work() running" in repr(task)
        await asyncio.sleep(0)
        assert [frame.f_code for frame in task.get_stack()] == [work.__code__]
        assert await task == ("mine", (1, 2))
        assert never_run.cancelled()

    assert route_counts(serve(asgi_app(handler))) == {"GET /": 1}


def test_nothing_of_a_request_is_kept_alive():
    class Local:
        pass

    references = []

    async def handler():
        references.append(weakref.ref(local := Local()))
        await asyncio.sleep(0)
        await asyncio.to_thread(id, local)

    async def main():
        await call_asgi(asgi_app(handler), state=(state := Local()))
        references.append(weakref.ref(state))

    gc.disable()
    try:
        with tickline.profile():
            asyncio.run(main())
            assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_a_request_may_outlive_its_profile_and_end_in_the_next():
    async def main():
        go_on = asyncio.Event()
        with tickline.profile():
            task = asyncio.create_task(call_asgi(asgi_app(go_on.wait)))
            await asyncio.sleep(0)
        with tickline.profile() as second:
            go_on.set()
            assert len(await task) == 2
        return second.trace

    assert route_counts(asyncio.run(main())) == {}


def test_overlapping_requests_open_in_perfetto_and_survive_an_export(tmp_path, perfetto):
    async def handler():
        with tickline.span("look up"):
            await asyncio.gather(asyncio.sleep(0.001), asyncio.to_thread(time.sleep, 0.001))

    trace = serve(asgi_app(handler), 5, clients=6)
    tickline.export(trace, path := tmp_path / "trace.json")
    (found,) = perfetto(path, "SELECT count(*) AS count FROM slice WHERE name = 'GET /'")
    assert found == [{"count": 30}]
    assert tickline.requests(path).to_dict() == tickline.requests(trace).to_dict()


def test_uvloop_gets_its_method_back_unless_the_program_has_wrapped_ours():
    loop = pytest.importorskip("uvloop").Loop
    tickline.asgi(print)
    with tickline.profile():
        assert "create_task" in vars(loop)
    assert "create_task" not in vars(loop)
    with tickline.profile():
        ours = loop.create_task
        loop.create_task = theirs = lambda *arguments, **keywords: ours(*arguments, **keywords)
    try:
        assert loop.create_task is theirs
        with asyncio.Runner(loop_factory=loop) as runner:
            assert runner.run(asyncio.sleep(0, "done")) == "done"
    finally:
        del loop.create_task
