"""`tickline.opentelemetry.SpanProcessor`, with OpenTelemetry's own SDK and instrumentations."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

import tickline
from support.apps import asgi_app, serve
from support.recording import counts, record, spans
from support.serving import backend

sdk = pytest.importorskip("opentelemetry.sdk.trace")
SECRET = "hunter2"


@pytest.fixture
def provider():
    provider = sdk.TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(tickline.opentelemetry.SpanProcessor())
    return provider


def recorded_without_secret(folder, work):
    trace = record(work, capture_dir=folder)
    assert not any(SECRET.encode() in path.read_bytes() for path in folder.iterdir())
    return trace


def test_a_query_is_a_span_without_its_literals_and_with_its_line(provider, tmp_path):
    from opentelemetry.instrumentation.sqlite3 import SQLite3Instrumentor

    def ask():
        db.cursor().execute(f"SELECT length('{SECRET}') + length(?)", [SECRET])

    with closing(sqlite3.connect(":memory:")) as connection:
        db = SQLite3Instrumentor.instrument_connection(connection, tracer_provider=provider)
        trace = recorded_without_secret(tmp_path, ask)
    (query,) = spans(trace, "SELECT length(?) + length(?)")
    assert query["args"]["line"] == ask.__code__.co_firstlineno + 1


def test_an_http_call_has_only_its_method_and_host(provider, tmp_path):
    import httpx
    from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor

    with backend() as address, httpx.Client(trust_env=False) as client:
        HTTPXClientInstrumentor.instrument_client(client, tracer_provider=provider)
        url = address.replace("//", f"//me:{SECRET}@") + f"{SECRET}?key={SECRET}"
        assert counts(recorded_without_secret(tmp_path, lambda: client.get(url))) == {
            "GET 127.0.0.1": 1
        }


def test_other_spans_keep_their_names_and_lose_their_attributes(provider, tmp_path):
    from opentelemetry.trace import SpanKind

    def work():
        tracer = provider.get_tracer("mine")
        with tracer.start_as_current_span(f"GET /{SECRET}", kind=SpanKind.SERVER):
            tracer.start_span("price", attributes={"user": SECRET}).end()

    assert counts(recorded_without_secret(tmp_path, work)) == {"price": 1}


def test_a_span_that_crosses_the_edge_of_a_profile_is_left_out(provider):
    before = provider.get_tracer("mine").start_span("before")
    with tickline.profile() as profile:
        before.end()
        after = provider.get_tracer("mine").start_span("after")
    after.end()
    assert counts(profile.trace) == {}


def test_a_query_that_a_coroutine_repeats_is_found_with_its_count(provider):
    async def query(number):
        attributes = {"db.system.name": "postgresql", "db.query.text": f"SELECT {number}"}
        with provider.get_tracer("driver").start_as_current_span("SELECT", attributes=attributes):
            await asyncio.sleep(0.002)

    async def handler():
        for number in range(20):
            await query(number)

    first = tickline.explain(serve(asgi_app(handler), 3, clients=2)).findings[0]
    assert first.code == "repeated_calls"
    assert "makes the call `SELECT ?` 20 times" in first.message
